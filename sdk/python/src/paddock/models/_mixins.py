"""The hand-written methods of the generated models.

Each mixin declares the fields that it reads for the type checker only. The generated dataclass defines them.
"""

from __future__ import annotations

import codecs
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from .. import _notebook
from ..errors import CellFailedError, CommandFailedError

if TYPE_CHECKING:
    from . import _generated as models
    from ._image import Image

_REPR_LENGTH = 500
_RESULT_FORMS = ("text", "html", "markdown", "latex", "svg", "png", "jpeg", "pdf", "json", "table")


class CommandInfoMixin:
    if TYPE_CHECKING:
        id: str
        state: str
        exit_code: int | None
        notice: str | None
        truncated: bool
        raw_stdout: bytes
        raw_stderr: bytes
        stdout_bytes: int
        stderr_bytes: int

    @cached_property
    def stdout(self) -> str:
        """The standard output as text. Bytes that are not UTF-8 become U+FFFD."""
        return self._decode(self.raw_stdout, self.stdout_bytes)

    @cached_property
    def stderr(self) -> str:
        """The standard error as text. Bytes that are not UTF-8 become U+FFFD."""
        return self._decode(self.raw_stderr, self.stderr_bytes)

    @property
    def ok(self) -> bool:
        """Whether the command exited with status 0."""
        return self.exit_code == 0

    def check(self) -> models.CommandInfo:
        """Raises CommandFailedError unless the command is `ok`. Returns this result."""
        result = cast("models.CommandInfo", self)
        if not self.ok:
            raise CommandFailedError(result)
        return result

    def _decode(self, raw: bytes, written: int) -> str:
        # If the output limit cut a character in two, drop the partial character instead of replacing it.
        complete = self.state == "ended" and len(raw) >= written
        return codecs.getincrementaldecoder("utf-8")("replace").decode(raw, complete)

    def __repr__(self) -> str:
        stdout, stderr = _shorten(self.stdout), _shorten(self.stderr)
        return f"CommandInfo(id={self.id!r}, exit_code={self.exit_code}, stdout={stdout!r}, stderr={stderr!r})"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        parts = [self.stdout.rstrip("\n"), self.stderr.rstrip("\n"), self.truncated and "[truncated]", self.notice]
        if not self.ok:
            parts.append(f"[exit status {self.exit_code}]" if self.state == "ended" else "[running]")
        return {"text/plain": "\n".join(str(part) for part in parts if part)}


class CellErrorMixin:
    if TYPE_CHECKING:
        name: str
        message: str

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


class CellInfoMixin:
    if TYPE_CHECKING:
        id: str
        state: str
        stdout: str
        stderr: str
        results: list[models.Result]
        error: models.CellError | None
        notice: str | None

    @property
    def ok(self) -> bool:
        """Whether the cell finished without an error."""
        return self.state == "ended" and self.error is None

    @property
    def value(self) -> models.Result | None:
        """The value of the cell's last expression."""
        return next((result for result in self.results if result.main), None)

    @property
    def text(self) -> str | None:
        """The value of the cell's last expression, as text."""
        return self.value.text if self.value else None

    @property
    def images(self) -> list[Image]:
        """The PNG images among the results."""
        return [result.png for result in self.results if result.png]

    @property
    def tables(self) -> list[models.Table]:
        """The tables among the results."""
        return [result.table for result in self.results if result.table]

    @property
    def charts(self) -> list[models.Chart]:
        """The data behind the cell's matplotlib figures."""
        return [chart for result in self.results for chart in result.charts]

    def check(self) -> models.CellInfo:
        """Raises CellFailedError unless the cell is `ok`. Returns this result."""
        result = cast("models.CellInfo", self)
        if not self.ok:
            raise CellFailedError(result)
        return result

    def __repr__(self) -> str:
        parts = {
            "stdout": self.stdout[:_REPR_LENGTH],
            "stderr": self.stderr[:_REPR_LENGTH],
            "results": self.results[:10],
            "error": self.error,
        }
        return f"CellInfo(id={self.id!r}" + "".join(f", {name}={part!r}" for name, part in parts.items() if part) + ")"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        parts = [self.stdout.rstrip("\n"), self.stderr.rstrip("\n"), *self.results, self.error, self.notice]
        return {
            "text/plain": "\n".join(str(part) for part in parts if part),
            "text/html": _notebook.cell_html(cast("models.CellInfo", self)),
        }


class ResultMixin:
    if TYPE_CHECKING:
        text: str | None
        charts: list[models.Chart]
        extra: dict[str, Any]

    @property
    def forms(self) -> list[str]:
        """The names of the formats that this result has."""
        forms = [name for name in _RESULT_FORMS if getattr(self, name) is not None]
        if self.charts:
            forms.append("charts")
        return [*forms, *self.extra]

    def __str__(self) -> str:
        return self.text or ""

    def __repr__(self) -> str:
        return f"Result(text={str(self)[:200]!r}, forms={self.forms})"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return _notebook.result_bundle(cast("models.Result", self))


class TableMixin:
    if TYPE_CHECKING:
        columns: list[models.Column]
        rows: list[list[Any]]

    def records(self) -> list[dict[str, Any]]:
        """Returns each row as a dict keyed by column name, ready for `pandas.DataFrame` or `csv.DictWriter`."""
        return [{column.name: value for column, value in zip(self.columns, row, strict=False)} for row in self.rows]

    def _repr_html_(self) -> str:
        return _notebook.table_html(cast("models.Table", self))


class _RawPathMixin:
    """Restores the exact `path` when the server had to send it as bytes."""

    if TYPE_CHECKING:
        path: str
        raw_path: bytes | None

    def __post_init__(self) -> None:
        if self.raw_path:
            object.__setattr__(self, "path", self.raw_path.decode(errors="surrogateescape"))


ChangeMixin = _RawPathMixin
FileChangeMixin = _RawPathMixin


class EntryMixin(_RawPathMixin):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw_path:
            object.__setattr__(self, "name", self.path.rpartition("/")[2])


class GPULeaseInfoMixin:
    if TYPE_CHECKING:
        state: str
        exit_code: int | None

    @property
    def ok(self) -> bool:
        """Whether the lease completed and its command exited with status 0."""
        return self.state == "completed" and self.exit_code == 0


class TaskResultMixin:
    if TYPE_CHECKING:
        status: str

    @property
    def ok(self) -> bool:
        """Whether the task passed."""
        return self.status == "passed"


class TurnInfoMixin:
    if TYPE_CHECKING:
        state: str

    @property
    def ok(self) -> bool:
        """Whether the turn completed."""
        return self.state == "completed"


class ToolResultMixin:
    if TYPE_CHECKING:
        content: list[models.ToolContent]

    @property
    def text(self) -> str:
        """The text parts of the result, joined by newlines."""
        return "\n".join(part.text for part in self.content if part.text)


class ProblemMixin:
    if TYPE_CHECKING:
        detail: str
        hint: str | None

    def __str__(self) -> str:
        return f"{self.detail}; {self.hint}" if self.hint else self.detail


def _shorten(text: str) -> str:
    return text if len(text) <= _REPR_LENGTH else text[:_REPR_LENGTH] + "…"
