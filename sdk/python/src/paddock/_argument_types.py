"""The hand-written types that paddock.options exports."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, Protocol, TypeAlias, TypedDict

Size: TypeAlias = int | str
"""A number of bytes, or text such as "512m" or "1.5GiB"."""

Duration: TypeAlias = float | str | timedelta
"""A number of seconds, a timedelta, or text such as "90s" or "1h30m"."""

RemotePath: TypeAlias = str | bytes | os.PathLike[str]
"""A path in a sandbox. A relative path, or one that starts with ~, is resolved from the user's home directory."""

LocalPath: TypeAlias = str | os.PathLike[str]
"""A path on this machine."""

Order: TypeAlias = Literal["oldest", "newest"]
"""Which items come first in a list."""

ToolFormat: TypeAlias = Literal["anthropic", "openai-chat", "openai-responses"]
"""A model vendor's format for tools and tool calls."""


class _HasID(Protocol):
    @property
    def id(self) -> str: ...


StepRef: TypeAlias = str | _HasID
"""A command, a cell or another step, or its result, or its ID."""


class AuditFilter(TypedDict, total=False):
    """Selects audit events."""

    team: str | None
    sandbox: str | None
    types: Sequence[str] | None
    """Event types or patterns, such as "net.refusal" or "net.*"."""
    actor: str | None
    outcome: Literal["ok", "failed", "allowed", "denied"] | None
    since: datetime | None
    until: datetime | None
    after: int | None
    """Start after the event with this sequence number."""
    last: int | None
    """Start at the last so many events between `after` and `before`."""
    before: int | None
    """Stop before the event with this sequence number. Combine it with `last` to page backward."""
    search: str | None
    """Words that must all appear in the event's target or details."""
