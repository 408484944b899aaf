"""What has been used, and quotas. Costs are at the operator's prices."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class Tokens:
    """What models have read and written."""

    input: int
    """With those that were cached."""
    cached: int
    output: int
    """With reasoning."""


@dataclass(frozen=True, kw_only=True)
class Metered:
    """What one group has used. Of the fields up to `start`, it has only those that it was grouped by."""

    team: str | None
    team_name: str | None
    key: str | None
    """The key that made the sandbox."""
    key_name: str | None
    sandbox: str | None
    """Storage goes to the first sandbox of a lineage, a volume, or none for templates."""
    sandbox_name: str | None
    model: str | None
    start: datetime | None
    """Of the hour or day, in UTC."""
    seconds: float
    """How long sandboxes ran."""
    cpu_seconds: float
    """That time, by the CPUs that they had."""
    memory_gib_seconds: float
    storage_gib_seconds: float
    gpu_seconds: float
    egress_bytes: int
    """What the gateway carried, both ways."""
    tokens: Tokens
    cost: float


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    """What has been metered."""

    items: list[Metered]
    total: Metered
    prices: list[str]


@dataclass(frozen=True, kw_only=True)
class Quota:
    """Bounds the running sandboxes of a team or a key, and its spend in a period. Zero is no bound."""

    sandboxes: int
    cpus: float
    memory: int
    spend: float
    period: str
    """day or month in UTC, or total."""


@dataclass(frozen=True, kw_only=True)
class QuotaStatus:
    """A quota, and how much of it is taken."""

    owner: str
    quota: Quota
    used: Quota
    capped: bool
    """The spend has reached its cap."""
