"""An agent's turns, and their events."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from .metering import Tokens


@dataclass(frozen=True, kw_only=True)
class PlanStep:
    """A step of an agent's plan."""

    text: str
    status: str
    """pending, in_progress or completed."""


@dataclass(frozen=True, kw_only=True)
class ToolUse:
    """An agent's use of a tool."""

    id: str
    title: str
    kind: str
    """read, edit, delete, move, search, execute, think, fetch or other."""
    status: str
    """pending, in_progress, completed or failed."""
    input: Any
    """Its arguments, in the events that give them, if they are within 64 KiB."""
    output: str | None
    """The first 64 KiB of its result, in the events that give that."""


@dataclass(frozen=True, kw_only=True)
class Permission:
    """An agent's request to use a tool."""

    id: str
    tool: ToolUse
    answer: Literal["allowed", "denied", "cancelled"] | None
    """None while it waits."""
    by: str | None
    """policy, or the ID of the key that answered."""


@dataclass(frozen=True, kw_only=True)
class Window:
    """A model's context, in tokens."""

    used: int
    size: int


@dataclass(frozen=True, kw_only=True)
class TurnEvent:
    """An entry of a turn's log. All of it but the prompt, notices, tokens and the end is the agent's own word."""

    number: int
    """Counts from 1, with no gap."""
    time: datetime
    type: str
    """prompt, text, reasoning, plan, tool, diff, permission, usage, notice or end. More may be added."""
    text: str
    """The prompt; the next part of a text or of reasoning; a unified diff; a notice; or at the end, the error."""
    path: str | None
    """Of a diff."""
    plan: list[PlanStep] | None
    """The whole plan, which replaces the last."""
    tool: ToolUse | None
    """A call as it now stands, or that to which a diff belongs."""
    permission: Permission | None
    """A request, and again when it has been answered."""
    context: Window | None
    tokens: Tokens | None
    """In the last usage: what the gateway counted."""
    state: str | None
    """At the end: the turn's."""


@dataclass(frozen=True, kw_only=True)
class ChangedFile:
    """A file that a turn changed."""

    path: str
    type: Literal["added", "changed", "removed"]


@dataclass(frozen=True, kw_only=True)
class TurnInfo:
    """Describes one prompt and all that the agent does about it, and is its result once it has ended."""

    id: str
    sandbox: str
    session: str
    number: int
    """Counts the session's turns, in the sandbox and its kin."""
    name: str | None
    """The ID that its caller gave it."""
    previous: str | None
    """The turn that it went on from, which after a rewind is not the one before."""
    harness: str
    model: str | None
    prompt: str
    """Its start. The first event has all of it."""
    state: Literal["queued", "running", "waiting", "completed", "failed", "cancelled", "timed_out", "lost"]
    stop_reason: str | None
    """As the agent gave it: end_turn, max_tokens, max_turn_requests, refusal or cancelled."""
    error: str | None
    """Why it did not complete."""
    reply: str
    """The agent's last message, up to 64 KiB."""
    pending: list[Permission]
    """The requests that wait for an answer."""
    files: list[ChangedFile]
    """The first 1000 that it changed, but for the harness's own, caches and those within .git."""
    more_files: bool
    tokens: Tokens
    cost: float
    before: str | None
    """The snapshot of the files that it began with; None for the template's."""
    checkpoint: str | None
    """The snapshot of the machine and the conversation at its end."""
    unsaved: str | None
    """Why it has no checkpoint or list of files, where it should."""
    events: int
    """The number of its newest event."""
    trace_id: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def ok(self) -> bool:
        """It has completed."""
        return self.state == "completed"
