# Generated from _async/pools.py by generate_sync.py. DO NOT EDIT.
"""Keeps connections open between calls."""

import weakref
from collections.abc import Generator, Hashable

import httpx

from .._route import KEEP_ALIVE, LIMITS, Route
from . import runtime


class Pools:
    """Has a pool for each route and owner, made at its first use."""

    def __init__(self) -> None:
        self._open: dict[tuple[Hashable, Route], tuple[httpx.Client, Generator[None, None]]] = {}

    def get(self, route: Route) -> httpx.Client:
        key = runtime.owner(), route
        if found := self._open.get(key):
            return found[0]
        transport = httpx.HTTPTransport(
            verify=route.trust(), proxy=route.proxy, limits=LIMITS, socket_options=KEEP_ALIVE
        )
        http = httpx.Client(transport=transport, trust_env=False)
        lifetime = self._lifetime(weakref.ref(self), key, http)
        # Another thread may have come first, and then its pool serves.
        if (found := self._open.setdefault(key, (http, lifetime)))[0] is http:
            next(lifetime)
        return found[0]

    @staticmethod
    def _lifetime(
        pools: "weakref.ref[Pools]", key: tuple[Hashable, Route], http: httpx.Client
    ) -> Generator[None, None]:
        """Python closes a generator when it is dropped or its event loop ends, so no pool is left open.

        In a cycle with `pools`, its sockets would be collected with it, before it could close them.
        """
        try:
            yield
        finally:
            if alive := pools():
                alive._open.pop(key, None)
            http.close()

    def close(self) -> None:
        for (owner, _), (_, lifetime) in list(self._open.items()):
            if owner == runtime.owner():
                lifetime.close()


# For the clients that the SDK makes by itself, which nobody would close.
SHARED = Pools()
