"""Keeps connections open between calls."""

import weakref
from collections.abc import AsyncGenerator, Hashable

import httpx

from .._route import KEEP_ALIVE, LIMITS, Route
from . import runtime


class AsyncPools:
    """Has a pool for each route and owner, made at its first use."""

    def __init__(self) -> None:
        self._open: dict[tuple[Hashable, Route], tuple[httpx.AsyncClient, AsyncGenerator[None, None]]] = {}

    async def get(self, route: Route) -> httpx.AsyncClient:
        key = runtime.owner(), route
        if found := self._open.get(key):
            return found[0]
        transport = httpx.AsyncHTTPTransport(
            verify=route.trust(), proxy=route.proxy, limits=LIMITS, socket_options=KEEP_ALIVE
        )
        http = httpx.AsyncClient(transport=transport, trust_env=False)
        lifetime = self._lifetime(weakref.ref(self), key, http)
        # Another thread may have come first, and then its pool serves.
        if (found := self._open.setdefault(key, (http, lifetime)))[0] is http:
            await anext(lifetime)
        return found[0]

    @staticmethod
    async def _lifetime(
        pools: "weakref.ref[AsyncPools]", key: tuple[Hashable, Route], http: httpx.AsyncClient
    ) -> AsyncGenerator[None, None]:
        """Python closes a generator when it is dropped or its event loop ends, so no pool is left open.

        In a cycle with `pools`, its sockets would be collected with it, before it could close them.
        """
        try:
            yield
        finally:
            if alive := pools():
                alive._open.pop(key, None)
            await http.aclose()

    async def close(self) -> None:
        for (owner, _), (_, lifetime) in list(self._open.items()):
            if owner == runtime.owner():
                await lifetime.aclose()


# For the clients that the SDK makes by itself, which nobody would close.
SHARED = AsyncPools()
