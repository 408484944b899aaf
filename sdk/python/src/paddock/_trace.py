"""Attaches calls to a W3C trace."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_current: ContextVar[str] = ContextVar("paddock_traceparent")


@contextmanager
def traceparent(value: str) -> Iterator[None]:
    """Attaches the calls in a `with` block to a trace. Outside such a block, calls use the TRACEPARENT variable."""
    token = _current.set(value)
    try:
        yield
    finally:
        _current.reset(token)


def trace_headers() -> dict[str, str]:
    value = _current.get(os.environ.get("TRACEPARENT", ""))
    return {"Traceparent": value} if re.fullmatch(r"[0-9a-f-]{55}", value) else {}
