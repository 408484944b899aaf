"""Commands and their output."""

import codecs
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

from ..errors import CommandFailedError


@dataclass(frozen=True, kw_only=True, repr=False)
class CommandInfo:
    """Describes a command, and is its result once it has ended."""

    id: str
    state: Literal["running", "ended"]
    pid: int
    argv: list[str] | None
    script: str | None
    user: str
    cwd: str
    background: bool
    terminal: bool
    started_at: datetime
    ended_at: datetime | None
    exit_code: int | None
    """None while it runs. As in a shell: 124 is a timeout, 127 no such program, and 128+N signal N."""
    signal: str | None
    timed_out: bool
    out_of_memory: bool
    notice: str | None
    """Explains an end that the output does not."""
    raw_stdout: bytes = field(metadata={"wire": "stdout"})
    """The exact bytes of which `stdout` is the text."""
    raw_stderr: bytes = field(metadata={"wire": "stderr"})
    truncated: bool
    """The output here is less than the command wrote."""
    stdout_bytes: int
    """How many it wrote in all."""
    stderr_bytes: int
    stdout_start: int
    """The offset of the oldest byte that is kept."""
    stderr_start: int
    stdin_bytes: int

    @cached_property
    def stdout(self) -> str:
        """The output as text, with U+FFFD for what is not UTF-8."""
        return self._text(self.raw_stdout, self.stdout_bytes)

    @cached_property
    def stderr(self) -> str:
        return self._text(self.raw_stderr, self.stderr_bytes)

    @property
    def ok(self) -> bool:
        """It has ended with status 0."""
        return self.exit_code == 0

    def check(self) -> "CommandInfo":
        """Returns itself, or raises CommandFailedError unless it is `ok`."""
        if not self.ok:
            raise CommandFailedError(self)
        return self

    def _text(self, raw: bytes, written: int) -> str:
        # A character that the cap has cut in two is left out, and not replaced.
        return codecs.getincrementaldecoder("utf-8")("replace").decode(
            raw, self.state == "ended" and len(raw) >= written
        )

    def __repr__(self) -> str:
        stdout, stderr = (text if len(text) <= 500 else text[:500] + "…" for text in (self.stdout, self.stderr))
        return f"CommandInfo(id={self.id!r}, exit_code={self.exit_code}, stdout={stdout!r}, stderr={stderr!r})"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        end = [] if self.ok else [f"[exit status {self.exit_code}]" if self.state == "ended" else "[running]"]
        parts = [
            self.stdout.rstrip("\n"),
            self.stderr.rstrip("\n"),
            self.truncated and "[truncated]",
            self.notice,
            *end,
        ]
        return {"text/plain": "\n".join(part for part in parts if part)}


@dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a command's output."""

    stream: Literal["stdout", "stderr"]
    text: str
    """Never split inside a character, so it may lag `data` by a few bytes."""
    data: bytes
