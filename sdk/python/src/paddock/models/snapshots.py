"""Snapshots and rewinds."""

from dataclasses import dataclass
from datetime import datetime

from .sandboxes import SandboxInfo


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    """The record of a snapshot."""

    id: str
    name: str | None
    sandbox: str
    lineage: str
    parent: str | None
    reason: str
    """requested; or for an automatic one, rolling, pause, fork, rewind, start, turn or move."""
    memory: bool
    """It has memory and processes, and not only files."""
    durable: bool
    template: str
    isolation: str
    image: str
    files: int
    unsettled: int
    size: int
    added: int
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Effect:
    """Something that a sandbox sent out, and that may have changed the world."""

    sequence: int
    time: datetime
    target: str
    status: int | None


@dataclass(frozen=True, kw_only=True)
class RewindResult:
    """What a rewind did, and what it could not undo."""

    sandbox: SandboxInfo
    snapshot: str
    from_: datetime
    """When that snapshot was taken."""
    memory: bool
    undo: str | None
    """The snapshot of what it was before. Rewind to that to undo this."""
    effects: list[Effect]
    """The first 1000 requests and tunnels since then. They are not undone."""
    total_effects: int
    volumes: list[str]
    """The paths of the volumes that it can write. They are left as they were."""
