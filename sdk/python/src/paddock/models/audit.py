"""The audit log and its webhooks."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    """One thing that happened."""

    version: int = field(metadata={"wire": "v"})
    sequence: int
    time: datetime
    team: str
    type: str
    actor: str
    address: str | None
    sandbox: str | None
    target: str | None
    outcome: str | None
    rule: str | None
    details: dict[str, Any]
    trace_id: str | None
    span_id: str | None
    parent_id: str | None
    content: dict[str, str]
    content_salt: str | None
    content_hash: str | None


@dataclass(frozen=True, kw_only=True)
class AuditCheckpoint:
    """Commits the server to a team's log as it is now."""

    checkpoint: str
    """A signed note. Keep it elsewhere, to check later exports against."""
    events: int
    key: str


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """A URL that is sent audit events."""

    id: str
    url: str
    events: list[str]
    secret: str | None = field(repr=False)
    """Verifies deliveries, as in Standard Webhooks. It is given once."""
    delivered: int
    failures: int
    last_error: str | None
    created_at: datetime
