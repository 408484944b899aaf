"""Teams and keys."""

from dataclasses import dataclass, field
from datetime import datetime

from .network import Ceiling


@dataclass(frozen=True, kw_only=True)
class Team:
    """Owns sandboxes and keys, and sees no other team's."""

    id: str
    name: str
    created_at: datetime
    ceiling: list[str] | None
    audit_content: bool
    retention: float
    legal_hold: bool
    key: str | None
    key_error: str | None
    require_isolation: str | None


@dataclass(frozen=True, kw_only=True)
class Key:
    """Describes an API key."""

    id: str
    team: str
    name: str | None
    secret: str | None = field(repr=False)
    """Given once, when the key is made."""
    hint: str
    scopes: list[str]
    ceilings: list[Ceiling]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None
    require_isolation: str | None


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Who a key belongs to."""

    team: Team
    key: Key


@dataclass(frozen=True, kw_only=True)
class SignInLink:
    """A URL that signs one browser in to the dashboard, once."""

    url: str = field(repr=False)
    expires_at: datetime
