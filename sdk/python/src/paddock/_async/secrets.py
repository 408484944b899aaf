"""The team's secrets."""

from collections.abc import Sequence

from .._request import Request, segment, string_list
from ..models import Secret
from .resource import AsyncResource


class AsyncSecrets(AsyncResource):
    """Manages secrets: credentials that sandboxes can use but never read."""

    async def set(
        self, name: str, value: str, *, scope: Sequence[str] | None = None, header: str | None = None
    ) -> Secret:
        """Creates a secret, or rotates the existing secret with that name.

        `scope` lists the network rules that say where the secret may be sent. `header` is added to every request in
        that scope. It is a header's name, or "NAME: text with {secret} in it".
        """
        body = {"name": name, "value": value, "scope": string_list(scope), "header": header}
        return await self._transport.fetch(Secret, Request("POST", self._path, json=body))

    async def delete(self, name: str) -> None:
        """Deletes a secret, revokes it from every sandbox, and aborts the requests that carry it."""
        await self._transport.send(Request("DELETE", self._path + segment(name)))

    async def list(self) -> list[Secret]:
        """Lists the secrets, without their values."""
        return await self._transport.items(Secret, self._path)
