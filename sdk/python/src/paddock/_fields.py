"""Turns keyword options into the fields of a request."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ._request import string_list, without_none
from .models import Mount, SnapshotInfo
from .options import CreateOptions, SandboxOptions, StepRef, Task

_STRING_LIST = Sequence[str] | None


def fields_of(options_type: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options as request fields. Like a function, it raises TypeError for a name that is not declared."""
    declared = options_type.__annotations__
    for name in options.keys() - declared.keys():
        similar = difflib.get_close_matches(name, declared, 1)
        hint = f"did you mean {similar[0]!r}?" if similar else f"use one of {', '.join(declared)}"
        raise TypeError(f"unknown option {name!r}; {hint}")
    return {name: string_list(value) if declared[name] == _STRING_LIST else value for name, value in options.items()}


def create_fields(template: str | None, options: SandboxOptions) -> dict[str, Any]:
    fields = fields_of(CreateOptions, options)
    fields["template"] = template
    fields["from"] = snapshot_id(fields.pop("from_snapshot", None))

    if volumes := fields.pop("volumes", None):
        if isinstance(volumes, str):
            volumes = [volumes]
        fields["volumes"] = [_parse_mount(volume) for volume in volumes]
    return without_none(fields)


def task_fields(task: Task) -> dict[str, Any]:
    if not isinstance(task, Mapping):
        raise TypeError(f"{task!r:.80} is not a task; pass a list of dicts, each like {{'id': 'a', 'command': 'make'}}")

    fields = without_none(fields_of(Task, task))
    for name in ("files", "check_files"):
        if isinstance(files := fields.get(name), Mapping):
            fields[name] = [{"path": path, "text": text} for path, text in files.items()]
    return fields


def snapshot_id(snapshot: SnapshotInfo | str | None) -> str | None:
    return snapshot.id if isinstance(snapshot, SnapshotInfo) else snapshot


def step_id(step: StepRef | None) -> str | None:
    return step if step is None or isinstance(step, str) else step.id


def _parse_mount(mount: Mount | str) -> Mount:
    if isinstance(mount, Mount):
        return mount
    if not (match := re.fullmatch(r"([^:]+):(/.*?)(:ro)?", mount, re.DOTALL)):
        raise ValueError(f"{mount!r} is not a mount; write it like data:/data or data:/data:ro")
    return Mount(match[1], match[2], read_only=bool(match[3]))
