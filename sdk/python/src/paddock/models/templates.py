"""Templates and their builds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far the build of a built-in template has come."""

    step: str
    percent: float


@dataclass(frozen=True, kw_only=True)
class Template:
    """One version of what sandboxes start from."""

    name: str
    tags: list[str]
    digest: str | None
    """NAME@DIGEST always means this version."""
    built_in: bool
    description: str
    state: Literal["missing", "building", "ready"]
    progress: Progress | None
    image: str | None
    user: str
    cwd: str | None
    start: str | None
    ready: str | None
    cpus: float
    memory: int
    disk: int
    created_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why a build failed."""

    status: int
    title: str
    code: str
    detail: str
    hint: str | None

    def __str__(self) -> str:
        return f"{self.detail}; {self.hint}" if self.hint else self.detail


@dataclass(frozen=True, kw_only=True)
class Build:
    """The record of a template's build."""

    id: str
    template: str
    state: Literal["running", "succeeded", "failed"]
    digest: str | None
    error: Problem | None
    created_at: datetime
    ended_at: datetime | None
