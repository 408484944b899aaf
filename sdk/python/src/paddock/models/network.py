"""Rules, secrets and ports."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class Rule:
    """One entry of a sandbox's policy."""

    action: Literal["allow", "deny"]
    rule: str


@dataclass(frozen=True, kw_only=True)
class Ceiling:
    """All that the sandboxes of a key or a team may ever reach."""

    of: str
    rules: list[str]


@dataclass(frozen=True, kw_only=True)
class Grant:
    """A secret that a sandbox may use."""

    name: str
    variable: str
    placeholder: str
    scope: list[str]


@dataclass(frozen=True, kw_only=True)
class NetworkInfo:
    """What a sandbox may reach."""

    rules: list[Rule]
    """The first that matches decides. Then come the secrets' scopes, and all else is denied."""
    secrets: list[Grant]
    ceilings: list[Ceiling]
    presets: dict[str, list[str]]
    max_connections: int
    max_names: int
    max_bandwidth: int


@dataclass(frozen=True, kw_only=True)
class Secret:
    """Describes a credential. Its value can never be read back."""

    id: str
    name: str
    scope: list[str]
    header: str | None
    version: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, kw_only=True)
class Port:
    """A port of a sandbox that has a URL."""

    port: int
    url: str
    """With the token in it, so it works as it is."""
    token: str | None = field(repr=False)
    """May be sent in the header Paddock-Token instead."""
    public: bool
