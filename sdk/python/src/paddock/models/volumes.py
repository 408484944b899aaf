"""Volumes."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Mount:
    """A volume in a sandbox. A volume is read-only in many sandboxes, or writable in one."""

    volume: str
    path: str
    read_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Volume:
    """A tree of files that outlives sandboxes."""

    id: str
    name: str | None
    size: int
    used: int
    files: int
    stored_at: datetime
    unsaved: str | None
    parent: str | None
    branch_of: str | None
    """The fork that it was made for, and is deleted with."""
    sandboxes: list[str]
    created_at: datetime
