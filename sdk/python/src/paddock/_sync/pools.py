# Generated from _async/pools.py by generate_sync.py. DO NOT EDIT.
"""Keeps HTTP connections open between calls."""

import weakref
from collections.abc import Generator, Hashable

import httpx

from .._route import KEEP_ALIVE, LIMITS, Route
from . import runtime


class Pools:
    """Holds one connection pool for each route and owner (see runtime.connection_owner), created on first use."""

    def __init__(self) -> None:
        self._open: dict[tuple[Hashable, Route], tuple[httpx.Client, Generator[None, None]]] = {}

    def get(self, route: Route) -> httpx.Client:
        key = runtime.connection_owner(), route
        if found := self._open.get(key):
            return found[0]
        transport = httpx.HTTPTransport(
            verify=route.ssl_context(), proxy=route.proxy, limits=LIMITS, socket_options=KEEP_ALIVE
        )
        http = httpx.Client(transport=transport, trust_env=False)
        lifetime = self._lifetime(weakref.ref(self), key, http)
        # If another thread created the pool first, use that pool.
        winner, _ = self._open.setdefault(key, (http, lifetime))
        if winner is http:
            next(lifetime)
        return winner

    @staticmethod
    def _lifetime(
        pools: "weakref.ref[Pools]", key: tuple[Hashable, Route], http: httpx.Client
    ) -> Generator[None, None]:
        """Closes a pool when this generator is closed.

        Python closes a generator when the generator is dropped or its event loop ends, so no pool is left open. `pools`
        is a weak reference, because in a reference cycle the sockets would be collected before the generator could
        close them.
        """
        try:
            yield
        finally:
            if alive := pools():
                alive._open.pop(key, None)
            http.close()

    def close(self) -> None:
        for (owner, _), (_, lifetime) in list(self._open.items()):
            if owner == runtime.connection_owner():
                lifetime.close()


# The pools of the clients that the SDK creates implicitly, which the caller has no way to close.
SHARED = Pools()
