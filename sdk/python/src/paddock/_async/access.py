"""API keys and teams."""

from collections.abc import Sequence

from .._request import Request, segment, string_list
from ..models import Key, Team
from ..options import Duration
from .resource import AsyncResource


class AsyncKeys(AsyncResource):
    """Manages API keys. Calls apply to the caller's own team, unless an operator names another team."""

    async def create(
        self,
        name: str | None = None,
        *,
        team: str | None = None,
        scopes: Sequence[str] | None = None,
        ttl: Duration | None = None,
        ceiling: Sequence[str] | None = None,
        require_isolation: str | None = None,
    ) -> Key:
        """Creates an API key, and returns it with its secret.

        `scopes` may contain read, exec, manage, admin and operator; the default is the first three. `ceiling` lists
        network rules that the key's sandboxes can never exceed. An empty ceiling allows nothing.
        """
        body = {
            "name": name,
            "team": team,
            "scopes": string_list(scopes),
            "ttl": ttl,
            "ceiling": string_list(ceiling),
            "require_isolation": require_isolation,
        }
        return await self._transport.fetch(Key, Request("POST", self._path, json=body))

    async def revoke(self, key: str) -> None:
        """Revokes the API key with the given ID, and aborts the calls that it has in progress."""
        await self._transport.send(Request("DELETE", self._path + segment(key)))

    async def list(self, *, team: str | None = None) -> list[Key]:
        """Lists a team's API keys, without their secrets."""
        return await self._transport.items(Key, self._path, {"team": team})


class AsyncTeams(AsyncResource):
    """Manages teams. A team is identified by its ID or name."""

    async def create(self, name: str) -> Team:
        """Creates a team, or returns the existing team with that name."""
        return await self._transport.fetch(Team, Request("POST", self._path, json={"name": name}))

    async def update(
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
        """Changes the given settings, and returns when the change applies to the team's running sandboxes.

        An empty `ceiling` allows nothing, and `no_ceiling` removes the ceiling. An empty `key` or `require_isolation`,
        or a `retention` of 0, restores the server's default.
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
        return await self._transport.fetch(Team, Request("PATCH", self._path + segment(team), json=body))

    async def delete(self, team: str) -> None:
        """Deletes a team and its API keys. The team must have no sandboxes."""
        await self._transport.send(Request("DELETE", self._path + segment(team)))

    async def list(self) -> list[Team]:
        """Lists the teams."""
        return await self._transport.items(Team, self._path)
