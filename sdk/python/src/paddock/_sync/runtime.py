"""The blocking half of what differs from asyncio."""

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


def owner() -> Hashable:
    """What connections belong to. A child process must not use its parent's."""
    return os.getpid()


def blocking(work: Callable[[], T]) -> T:
    return work()


def finish(work: Work) -> None:
    work()


def deliver(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None:
        callback(value)


def content(chunks: Chunks) -> bytes | Iterable[bytes]:
    if isinstance(chunks, AsyncIterable):
        raise TypeError("the data is asynchronous; use AsyncSandbox or AsyncClient")
    return chunks
