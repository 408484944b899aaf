"""A sandbox's record. Sizes are bytes, and durations seconds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .agents import AgentSettings
from .volumes import Mount


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why a sandbox has failed."""

    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Enforcement:
    """How each limit is enforced."""

    cpu: str
    memory: str
    processes: str
    disk: str
    output: str


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """A time when a sandbox came back with less than it had."""

    at: datetime
    reason: str
    cause: str
    snapshot: str | None
    from_: datetime
    """The time of the state that it went back to."""
    memory: bool
    lost: str
    """All that in a sentence."""


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """The record of a sandbox."""

    id: str
    name: str | None
    state: Literal["starting", "running", "pausing", "paused", "failed"]
    failure: Failure | None
    template: str
    image: str
    isolation: str
    wall: str | None
    cpus: float
    memory: int
    disk: int
    processes: int
    max_background: int
    enforcement: Enforcement
    labels: dict[str, str]
    volumes: list[Mount]
    agent: AgentSettings | None
    gpu: str | None
    """The device that it has on lease."""
    ephemeral: bool
    on_expire: str
    idle: float
    lineage: str
    """The ID of its first ancestor, which may be itself."""
    parent: str | None
    origin: str | None
    """The snapshot of how it began."""
    head: str | None
    """The snapshot of its newest saved state."""
    durable: bool
    """It would come back if its host died."""
    unsaved: str | None
    """Why its automatic snapshots fail, while they do."""
    recovery: Recovery | None
    epoch: int
    created_at: datetime
    expires_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a sandbox takes now."""

    cpus: float
    cpu_time: float
    memory: int
    disk: int
    processes: int


@dataclass(frozen=True, kw_only=True)
class Sample(Usage):
    """What a sandbox took at one time."""

    at: datetime


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The samples of one sandbox since it last started."""

    sandbox: str
    """Its ID."""
    samples: list[Sample]
    """Oldest first, and last one of now."""


@dataclass(frozen=True, kw_only=True)
class Process:
    """A process in a sandbox."""

    pid: int
    parent: int
    user: str
    argv: list[str]
    memory: int
    command: str | None
    """The ID of the command that it descends from."""
