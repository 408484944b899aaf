"""What a sandbox may reach."""

from collections.abc import Sequence
from dataclasses import asdict

from .._request import Request, string_list
from ..models import NetworkInfo, Rule
from ..options import Size
from .resource import AsyncResource


class AsyncNetwork(AsyncResource):
    """A sandbox's rules, secrets and budget. A change returns when it binds, and what it withdrew has closed."""

    async def get(self) -> NetworkInfo:
        return await self._transport.fetch(NetworkInfo, Request("GET", self._path))

    async def allow(self, *rules: str) -> NetworkInfo:
        """Puts rules, such as "example.com" or "pypi", before the others."""
        return await self.update(allow=rules)

    async def deny(self, *rules: str) -> NetworkInfo:
        return await self.update(deny=rules)

    async def remove(self, *rules: str) -> NetworkInfo:
        return await self.update(remove=rules)

    async def grant(self, *secrets: str) -> NetworkInfo:
        """Lets it use secrets, each NAME or VARIABLE=NAME."""
        return await self.update(grant=secrets)

    async def revoke(self, *secrets: str) -> NetworkInfo:
        return await self.update(revoke=secrets)

    async def update(
        self,
        *,
        rules: Sequence[Rule] | None = None,
        remove: Sequence[str] | None = None,
        allow: Sequence[str] | None = None,
        deny: Sequence[str] | None = None,
        revoke: Sequence[str] | None = None,
        grant: Sequence[str] | None = None,
        max_connections: int | None = None,
        max_names: int | None = None,
        max_bandwidth: Size | None = None,
    ) -> NetworkInfo:
        """Makes several changes, wholly or not at all, in the order of the parameters. `rules` replaces the list."""
        body = {
            "rules": None if rules is None else [asdict(rule) for rule in rules],
            "remove": string_list(remove),
            "allow": string_list(allow),
            "deny": string_list(deny),
            "revoke": string_list(revoke),
            "grant": string_list(grant),
            "max_connections": max_connections,
            "max_names": max_names,
            "max_bandwidth": max_bandwidth,
        }
        return await self._transport.fetch(NetworkInfo, Request("PATCH", self._path, json=body))
