"""Tools for models."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Tool:
    """Something that a model may ask a sandbox to do."""

    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    destructive: bool
    """It may overwrite or remove something in the sandbox."""
    open_world: bool
    """It may reach the hosts that the sandbox's rules allow."""


@dataclass(frozen=True, kw_only=True)
class ToolContent:
    """Text, or an image."""

    type: Literal["text", "image"]
    text: str | None = None
    data: bytes | None = field(default=None, repr=False)
    mime_type: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    """What a model is told of its call."""

    content: list[ToolContent]
    is_error: bool
    forks: list[str] = field(default_factory=list)
    """The IDs of the sandboxes that the call made."""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.text)
