"""Files, and changes to them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class _AtPath:
    path: str
    """Holds what is not UTF-8 as `os.listdir` does, so it works in further calls."""
    raw_path: bytes | None = field(repr=False, metadata={"wire": "path_base64"})
    """The exact bytes, only if they are not UTF-8."""

    def __post_init__(self) -> None:
        if self.raw_path:
            object.__setattr__(self, "path", self.raw_path.decode(errors="surrogateescape"))


@dataclass(frozen=True, kw_only=True)
class Entry(_AtPath):
    """A file, folder or link."""

    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int = field(metadata={"read": lambda text: int(text or "0", 8)})
    owner: str
    group: str
    modified_at: datetime
    link_target: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw_path:
            object.__setattr__(self, "name", self.path.rpartition("/")[2])


@dataclass(frozen=True, kw_only=True)
class WatchInfo:
    """Describes a watch."""

    id: str
    path: str
    recursive: bool


@dataclass(frozen=True, kw_only=True)
class FileChange(_AtPath):
    """One event of a watch."""

    sequence: int
    type: Literal["create", "write", "remove", "rename", "chmod", "overflow"]
    """A rename gives the old name, and a create the new. After an overflow, list the folder again."""


@dataclass(frozen=True, kw_only=True)
class Change(_AtPath):
    """A name that differs between two states of a sandbox."""

    type: Literal["added", "changed", "removed"]
    before: Entry | None
    after: Entry | None
    diff: str | None
    binary: bool
    """There is no diff, since a side is not UTF-8 text of up to 1 MiB."""
