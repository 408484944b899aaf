"""Request bodies, in a form that lets a retry send them again."""

import io
import os
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from .errors import TransferError

CHUNK = 256 << 10

Chunks = bytes | Iterable[bytes] | AsyncIterable[bytes]


@dataclass
class Body:
    """A request body. `open` returns the content, and is called again for each attempt."""

    open: Callable[[], Chunks]
    length: int | None = None
    consumed: bool = False
    """The source can be read only once and reading has begun, so the request cannot be retried."""

    @staticmethod
    def of(data: Any) -> "Body":
        if isinstance(data, str | bytes | bytearray | memoryview):
            content = as_bytes(data)
            return Body(lambda: content, len(content))
        if isinstance(data, os.PathLike):
            raise TypeError("the data is a path; use upload to copy a local file")
        if hasattr(data, "read") and not isinstance(data, AsyncIterable):
            return _file_body(data)
        if isinstance(data, Iterable | AsyncIterable) and not isinstance(data, dict):
            return _single_use_body(data)
        raise TypeError(f"a {type(data).__name__} cannot be written; pass text, bytes, an open file or chunks of bytes")


def as_bytes(data: str | bytes | bytearray | memoryview) -> bytes:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    return data if isinstance(data, bytes) else bytes(memoryview(data))


def read_exactly(file: IO[bytes], length: int) -> Iterator[bytes]:
    while length > 0:
        if not (chunk := file.read(min(length, CHUNK))):
            raise TransferError(f"{getattr(file, 'name', 'the file')} shrank while it was copied; copy it again")
        length -= len(chunk)
        yield chunk


def _file_body(file: Any) -> Body:
    start = end = 0
    try:
        if isinstance(file.read(0), bytes):
            start = file.tell()
            end = file.seek(0, io.SEEK_END) or 0
            file.seek(start)
    except (OSError, AttributeError):
        end = 0
    # Seeking fails on a pipe, and a file in /proc has content but reports a size of zero.
    if end <= start:
        return _single_use_body(iter(lambda: as_bytes(file.read(CHUNK)), b""))

    def from_start() -> Iterator[bytes]:
        file.seek(start)
        yield from read_exactly(file, end - start)

    return Body(from_start, end - start)


def _single_use_body(source: Iterable[Any] | AsyncIterable[Any]) -> Body:
    def blocking(chunks: Iterable[Any]) -> Iterator[bytes]:
        body.consumed = True
        yield from map(as_bytes, chunks)

    async def awaited(chunks: AsyncIterable[Any]) -> AsyncIterable[bytes]:
        body.consumed = True
        async for chunk in chunks:
            yield as_bytes(chunk)

    body = Body(lambda: awaited(source) if isinstance(source, AsyncIterable) else blocking(source))
    return body
