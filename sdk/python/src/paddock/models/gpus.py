"""Leases of GPUs."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class GPULeaseInfo:
    """Describes the use of a GPU by one command, and is its result once it has ended."""

    id: str
    sandbox: str
    sibling: str | None
    """The sandbox that the command runs in."""
    state: Literal["queued", "running", "completed", "timed_out", "capped", "cancelled", "failed"]
    """It is completed whatever the exit code."""
    device: str | None
    """The GPU's number on its host, or stand-in-N where there is no device at all."""
    command: str
    """Its start."""
    exit_code: int | None
    error: str | None
    missing: list[str]
    """The outputs that did not come back, and why."""
    kept: bool
    """The sibling is paused and not deleted, since it has outputs that could not come back."""
    max_time: float
    max_spend: float | None
    gpu_seconds: float
    cost: float
    events: int
    """The number of the newest part of its output."""
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def ok(self) -> bool:
        """Its command has ended with status 0."""
        return self.state == "completed" and self.exit_code == 0


@dataclass(frozen=True, kw_only=True)
class LeaseOutput:
    """A part of what a lease's command printed. It may end inside a character."""

    number: int
    """Counts from 1, with no gap."""
    stream: Literal["stdout", "stderr"]
    data: bytes = field(metadata={"wire": "data_base64"})
