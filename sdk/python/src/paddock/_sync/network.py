# Generated from _async/network.py by generate_sync.py. DO NOT EDIT.
"""A sandbox's network policy."""

from collections.abc import Sequence
from dataclasses import asdict

from .._request import Request, string_list
from ..models import NetworkInfo, Rule
from ..options import Size
from .resource import Resource


class Network(Resource):
    """Manages a sandbox's network rules, secrets and gateway limits.

    A change returns when it is in force, and when the connections that it forbids have closed.
    """

    def get(self) -> NetworkInfo:
        """Returns what the sandbox is allowed to reach."""
        return self._transport.fetch(NetworkInfo, Request("GET", self._path))

    def allow(self, *rules: str) -> NetworkInfo:
        """Adds allow rules, such as "example.com" or "pypi", ahead of the existing rules."""
        return self.update(allow=rules)

    def deny(self, *rules: str) -> NetworkInfo:
        """Adds deny rules ahead of the existing rules."""
        return self.update(deny=rules)

    def remove(self, *rules: str) -> NetworkInfo:
        """Removes rules."""
        return self.update(remove=rules)

    def grant(self, *secrets: str) -> NetworkInfo:
        """Lets the sandbox use secrets. Each is NAME or VARIABLE=NAME."""
        return self.update(grant=secrets)

    def revoke(self, *secrets: str) -> NetworkInfo:
        """Stops the sandbox from using the named secrets."""
        return self.update(revoke=secrets)

    def update(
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
        """Makes several changes atomically, in the order of the parameters. `rules` replaces the whole list."""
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
        return self._transport.fetch(NetworkInfo, Request("PATCH", self._path, json=body))
