"""What the streams of commands and cells yield. The SDK builds these from events, so they have no schema."""

from dataclasses import dataclass
from typing import Literal

from ._generated import Result


@dataclass(frozen=True, kw_only=True)
class Output:
    """A chunk of a command's output."""

    stream: Literal["stdout", "stderr"]
    text: str
    """The chunk as text. A character is never split across chunks, so the text may lag `data` by a few bytes."""
    data: bytes
    """The exact bytes."""


@dataclass(frozen=True, kw_only=True)
class CellOutput:
    """One output of a running cell. Exactly one of the fields is set."""

    stdout: str = ""
    stderr: str = ""
    result: Result | None = None
