"""Cells and their contexts."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from .. import _notebook
from ..errors import CellFailedError
from .results import Chart, Image, Result, Table


@dataclass(frozen=True, kw_only=True)
class CellError:
    """Why a cell failed."""

    name: str
    """As its language calls it; or Timeout, Interrupted, KernelDied, KernelUnavailable or ExitStatus."""
    message: str
    traceback: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


@dataclass(frozen=True, kw_only=True, repr=False)
class CellInfo:
    """Describes a cell, and is its result once it has ended."""

    id: str
    context: str
    language: str
    state: Literal["queued", "running", "ended"]
    count: int
    stdout: str
    stderr: str
    results: list[Result]
    error: CellError | None
    exit_code: int | None
    """Of a bash cell's last command."""
    timed_out: bool
    truncated: bool
    restarted: bool
    """The context lost its state, just before this cell or during it."""
    notice: str | None
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def ok(self) -> bool:
        """It has ended with no error."""
        return self.state == "ended" and self.error is None

    @property
    def value(self) -> Result | None:
        """The value of its last expression."""
        return next((result for result in self.results if result.main), None)

    @property
    def text(self) -> str | None:
        """That value as text."""
        return self.value.text if self.value else None

    @property
    def images(self) -> list[Image]:
        """Each PNG among the results."""
        return [result.png for result in self.results if result.png]

    @property
    def tables(self) -> list[Table]:
        return [result.table for result in self.results if result.table]

    @property
    def charts(self) -> list[Chart]:
        """The data behind its matplotlib figures."""
        return [chart for result in self.results for chart in result.charts]

    def check(self) -> "CellInfo":
        """Returns itself, or raises CellFailedError unless it is `ok`."""
        if not self.ok:
            raise CellFailedError(self)
        return self

    def __repr__(self) -> str:
        parts = {
            "stdout": self.stdout[:500],
            "stderr": self.stderr[:500],
            "results": self.results[:10],
            "error": self.error,
        }
        return f"CellInfo(id={self.id!r}" + "".join(f", {name}={part!r}" for name, part in parts.items() if part) + ")"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        parts = [self.stdout.rstrip("\n"), self.stderr.rstrip("\n"), *self.results, self.error, self.notice]
        return {"text/plain": "\n".join(str(part) for part in parts if part), "text/html": _notebook.cell_html(self)}


@dataclass(frozen=True, kw_only=True)
class CellOutput:
    """One output of a running cell. It has one of its fields."""

    stdout: str = ""
    stderr: str = ""
    result: Result | None = None


@dataclass(frozen=True, kw_only=True)
class ContextInfo:
    """Describes an interpreter that keeps its state between cells."""

    id: str
    name: str | None
    language: str
    state: Literal["idle", "busy", "stopped"]
    user: str
    cwd: str
    pid: int | None
    cells: int
    created_at: datetime
