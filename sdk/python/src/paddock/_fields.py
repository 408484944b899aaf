"""Turns keyword options into the fields of a request."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ._request import texts
from .models import Mount, SnapshotInfo
from .options import AgentOptions, CreateOptions, SandboxOptions, Task

_LISTS = ("allow", "deny", "outputs", "secrets", "tags", "types")


def fields_of(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a name that the TypedDict lacks, as a function with those parameters would."""
    for name in options.keys() - kind.__annotations__.keys():
        near = difflib.get_close_matches(name, kind.__annotations__, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(kind.__annotations__)}"
        raise TypeError(f"there is no option {name!r}; {hint}")
    return {name: texts(value) if name in _LISTS else value for name, value in options.items()}


def agent_fields(kind: type, options: AgentOptions) -> dict[str, Any]:
    fields = fields_of(kind, options)
    if servers := fields.pop("mcp_servers", None):
        fields["mcp_servers"] = [_given(asdict(server)) for server in servers]
    return fields


def create_fields(template: str | None, options: SandboxOptions) -> dict[str, Any]:
    fields = agent_fields(CreateOptions, options)
    fields["template"], fields["from"] = template, snapshot_id(fields.pop("from_snapshot", None))
    if volumes := fields.pop("volumes", None):
        fields["volumes"] = [asdict(_mount(each)) for each in ([volumes] if isinstance(volumes, str) else volumes)]
    return fields


def batch_sandbox(template: str | None, options: SandboxOptions) -> dict[str, Any]:
    return _given(create_fields(template, options))


def task_fields(task: Task) -> dict[str, Any]:
    if not isinstance(task, Mapping):
        raise TypeError(f"{task!r:.80} is not a task; pass a list of dicts, each like {{'id': 'a', 'command': 'make'}}")
    fields = _given(fields_of(Task, task))
    for name in ("files", "check_files"):
        if isinstance(files := fields.get(name), Mapping):
            fields[name] = [{"path": path, "text": text} for path, text in files.items()]
    return fields


def snapshot_id(snapshot: SnapshotInfo | str | None) -> str | None:
    return snapshot.id if isinstance(snapshot, SnapshotInfo) else snapshot


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A request leaves out None only at its top."""
    return {name: value for name, value in fields.items() if value is not None}


def _mount(given: Mount | str) -> Mount:
    if isinstance(given, Mount):
        return given
    if not (match := re.fullmatch(r"([^:]+):(/.*?)(:ro)?", given, re.DOTALL)):
        raise ValueError(f"{given!r} is not a mount; write it like data:/data or data:/data:ro")
    return Mount(match[1], match[2], read_only=bool(match[3]))
