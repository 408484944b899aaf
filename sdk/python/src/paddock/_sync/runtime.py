"""The blocking versions of the primitives that differ between the two clients. _async/runtime.py has the others."""

import os
import threading
import time
from collections.abc import AsyncIterable, Callable, Hashable, Iterable
from typing import IO, TypeAlias, TypeVar

from .._body import Chunks

T = TypeVar("T")

Data: TypeAlias = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes]

Work: TypeAlias = Callable[[], object]

Lock = threading.Lock
sleep = time.sleep


def connection_owner() -> Hashable:
    """Identifies who may reuse a connection. A child process must not use its parent's connections."""
    return os.getpid()


def run_blocking(work: Callable[[], T]) -> T:
    return work()


def run_cleanup(work: Work) -> None:
    work()


def call_back(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None:
        callback(value)


def request_content(chunks: Chunks) -> bytes | Iterable[bytes]:
    if isinstance(chunks, AsyncIterable):
        raise TypeError("the data is asynchronous; use AsyncSandbox or AsyncClient")
    return chunks
