"""Turns keyword options into the fields of a request."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ._request import texts
from .models import Mount, SnapshotInfo
from .options import CreateOptions

_LISTS = ("allow", "deny", "secrets", "tags", "types")


def fields_of(kind: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Refuses a name that the TypedDict lacks, as a function with those parameters would."""
    for name in options.keys() - kind.__annotations__.keys():
        near = difflib.get_close_matches(name, kind.__annotations__, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(kind.__annotations__)}"
        raise TypeError(f"there is no option {name!r}; {hint}")
    return {name: texts(value) if name in _LISTS else value for name, value in options.items()}


def create_fields(template: str | None, options: CreateOptions) -> dict[str, Any]:
    fields = fields_of(CreateOptions, options)
    fields["template"], fields["from"] = template, snapshot_id(fields.pop("from_snapshot", None))
    if volumes := fields.pop("volumes", None):
        fields["volumes"] = [asdict(_mount(each)) for each in ([volumes] if isinstance(volumes, str) else volumes)]
    return fields


def snapshot_id(snapshot: SnapshotInfo | str | None) -> str | None:
    return snapshot.id if isinstance(snapshot, SnapshotInfo) else snapshot


def _mount(given: Mount | str) -> Mount:
    if isinstance(given, Mount):
        return given
    if not (match := re.fullmatch(r"([^:]+):(/.*?)(:ro)?", given, re.DOTALL)):
        raise ValueError(f"{given!r} is not a mount; write it like data:/data or data:/data:ro")
    return Mount(match[1], match[2], read_only=bool(match[3]))
