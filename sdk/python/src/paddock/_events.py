"""Parses server-sent events."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple


class Event(NamedTuple):
    id: str
    name: str
    data: Any


class EventParser:
    """Splits a byte stream into events.

    The parser works on bytes because Python's ways of splitting text also break lines at characters that JSON may
    contain.
    """

    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._fields: dict[bytes, bytes] = {}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = b"".join([*self._partial, end]).removesuffix(b"\r")
            self._partial.clear()
            if line:
                name, _, value = line.partition(b":")
                self._fields[name] = value.removeprefix(b" ")
                continue
            fields = self._fields
            self._fields = {}
            if b"event" in fields:
                yield Event(fields.get(b"id", b"").decode(), fields[b"event"].decode(), json.loads(fields[b"data"]))
        self._partial.append(rest)
