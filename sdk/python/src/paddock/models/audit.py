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
class AuditVerdict:
    """What a server found on checking its own log."""

    verified: bool
    error: str | None
    """What is wrong, if it is not verified."""
    events: int
    """How many were read."""
    checkpoint: str | None
    """Of the log that was verified."""
    key: str


@dataclass(frozen=True, kw_only=True)
class AuditCount:
    """The events of one type and outcome, in one part of the time."""

    start: datetime
    type: str
    outcome: str | None
    count: int


@dataclass(frozen=True, kw_only=True)
class AuditCounts:
    """How many events there were, over time."""

    step: float
    """The seconds in each part of the time."""
    items: list[AuditCount]
    """Oldest first. A part with no events has none."""


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """Some traffic that the gateway did not pass."""

    at: datetime
    target: str
    reason: str
    would_allow: str | None
    """A rule that would have let it pass, if any can."""


@dataclass(frozen=True, kw_only=True)
class HostTraffic:
    """What went to one host, and what was kept from it."""

    host: str
    """A name or an address. It is empty for all beyond the first 1000, and for refusals that were only counted."""
    allowed: int
    """Requests and tunnels."""
    refused: int
    sent: int
    received: int
    secrets: list[str]
    """The names of those that were sent there."""
    last_at: datetime
    refusal: Refusal | None
    """The latest."""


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
