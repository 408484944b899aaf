# Generated from _async/access.py by generate_sync.py. DO NOT EDIT.
"""Keys and teams."""

from collections.abc import Sequence

from .._request import Request, segment, string_list
from ..models import Key, Team
from ..options import Duration
from .resource import Resource


class Keys(Resource):
    """API keys. The team is the caller's own, unless an operator names another."""

    def create(
        self,
        name: str | None = None,
        *,
        team: str | None = None,
        scopes: Sequence[str] | None = None,
        ttl: Duration | None = None,
        ceiling: Sequence[str] | None = None,
        require_isolation: str | None = None,
    ) -> Key:
        """Returns a new key with its secret.

        `scopes` are from read, exec, manage, admin and operator, and by default the first three. `ceiling` has the
        rules that its sandboxes can never go beyond, and an empty one allows nothing.
        """
        body = {
            "name": name,
            "team": team,
            "scopes": string_list(scopes),
            "ttl": ttl,
            "ceiling": string_list(ceiling),
            "require_isolation": require_isolation,
        }
        return self._transport.fetch(Key, Request("POST", self._path, json=body))

    def revoke(self, key: str) -> None:
        """Ends the key that has an ID, and the calls that it has under way."""
        self._transport.send(Request("DELETE", self._path + segment(key)))

    def list(self, *, team: str | None = None) -> list[Key]:
        return self._transport.items(Key, self._path, {"team": team})


class Teams(Resource):
    """Teams, each named by its ID or name."""

    def create(self, name: str) -> Team:
        """Makes a team, or returns the one that has the name."""
        return self._transport.fetch(Team, Request("POST", self._path, json={"name": name}))

    def update(
        self,
        team: str,
        *,
        ceiling: Sequence[str] | None = None,
        no_ceiling: bool | None = None,
        audit_content: bool | None = None,
        retention: Duration | None = None,
        legal_hold: bool | None = None,
        key: str | None = None,
        rotate_key: bool | None = None,
        require_isolation: str | None = None,
    ) -> Team:
        """Changes what is given, and returns when that binds its running sandboxes.

        An empty `ceiling` allows nothing, and `no_ceiling` lifts it. An empty `key` or `require_isolation`, and a
        `retention` of 0, go back to the server's.
        """
        body = {
            "ceiling": string_list(ceiling),
            "no_ceiling": no_ceiling,
            "audit_content": audit_content,
            "retention": retention,
            "legal_hold": legal_hold,
            "key": key,
            "rotate_key": rotate_key,
            "require_isolation": require_isolation,
        }
        return self._transport.fetch(Team, Request("PATCH", self._path + segment(team), json=body))

    def delete(self, team: str) -> None:
        """Deletes a team that has no sandboxes, with its keys."""
        self._transport.send(Request("DELETE", self._path + segment(team)))

    def list(self) -> list[Team]:
        return self._transport.items(Team, self._path)
