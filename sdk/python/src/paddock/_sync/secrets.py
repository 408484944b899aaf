# Generated from _async/secrets.py by generate_sync.py. DO NOT EDIT.
"""The team's secrets."""

from collections.abc import Sequence

from .._request import Request, segment, string_list
from ..models import Secret
from .resource import Resource


class Secrets(Resource):
    """Credentials that sandboxes can use and never see."""

    def set(self, name: str, value: str, *, scope: Sequence[str] | None = None, header: str | None = None) -> Secret:
        """Makes a secret, or rotates the one that has the name.

        `scope` has the rules that say where it may be sent. `header` is set on every request in scope: a name, or
        "NAME: text with {secret} in it".
        """
        body = {"name": name, "value": value, "scope": string_list(scope), "header": header}
        return self._transport.fetch(Secret, Request("POST", self._path, json=body))

    def delete(self, name: str) -> None:
        """Revokes it from every sandbox, and cuts off the requests that carry it."""
        self._transport.send(Request("DELETE", self._path + segment(name)))

    def list(self) -> list[Secret]:
        return self._transport.items(Secret, self._path)
