"""Batches of tasks, and their results."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from .metering import Tokens


@dataclass(frozen=True, kw_only=True)
class BatchInfo:
    """The record of a batch."""

    id: str
    name: str | None
    state: Literal["running", "completed", "cancelled", "over_budget"]
    tasks: int
    repeat: int
    concurrency: int
    total: int
    """How many results it has when it has ended, however it ends."""
    done: int
    running: int
    counts: dict[str, int]
    """How many results have each status."""
    score: float | None
    """The mean of the results that have one."""
    tokens: Tokens
    cost: float
    budget: float | None
    max_tokens: int | None
    waiting: str | None
    """What holds it up, while something does."""
    volume: str | None
    """Has the files that tasks name, and their outputs."""
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """How one run of a task ended."""

    number: int
    """Counts the batch's results from 1, in the order that they came."""
    id: str
    """The task's."""
    repeat: int
    """Which of its runs this is, from 1."""
    status: Literal["passed", "failed", "timed_out", "error", "cancelled", "skipped"]
    """It is error if it could not be run, and cancelled or skipped if the batch was stopped."""
    score: float | None
    """None unless it passed, failed or timed out, and for a prompt with no check."""
    error: str | None
    exit_code: int | None
    stdout: str
    """Its command's. Of more than 64 KiB, the start and the end."""
    stderr: str
    reply: str
    """Its agent's last message."""
    check_output: str
    """Its check's two streams, each cut likewise at 32 KiB."""
    truncated: bool
    """Some of the command's or the check's output was cut."""
    outputs: str | None
    """The folder of the batch's volume with what was collected, and an agent's transcript."""
    missing: list[str]
    """The outputs that could not be collected, and why."""
    sandbox: str | None
    turn: str | None
    attempts: int
    """More than 1 only after a failure of Paddock's own."""
    duration: float
    tokens: Tokens
    cost: float

    @property
    def ok(self) -> bool:
        """It has passed."""
        return self.status == "passed"


@dataclass(frozen=True, kw_only=True)
class TaskComparison:
    """One task's mean score in two batches."""

    id: str
    before: float | None
    after: float | None
    change: Literal["worse", "better", "same", "unpaired"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two batches, side by side."""

    before: BatchInfo
    after: BatchInfo
    tasks: list[TaskComparison]
    """Those that got worse come first."""
    better: int
    worse: int
    same: int
    unpaired: int
    """How many have a score in only one of the two, or in neither."""
