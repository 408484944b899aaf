"""The asyncio versions of the primitives that differ between the two clients. _sync/runtime.py has the others."""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager
from typing import IO, Any, ParamSpec, TypeAlias, TypeVar

from .._body import Chunks

T = TypeVar("T")
P = ParamSpec("P")
Managed = TypeVar("Managed", bound=AbstractAsyncContextManager[Any, None])

Data: TypeAlias = str | bytes | bytearray | memoryview | IO[bytes] | IO[str] | Iterable[bytes] | AsyncIterable[bytes]

Work: TypeAlias = Callable[[], Coroutine[Any, Any, object]]

Lock = asyncio.Lock
sleep = asyncio.sleep

# An event loop keeps only weak references to its tasks, so this set keeps the cleanups alive.
_cleanup_tasks: set["asyncio.Task[object]"] = set()


def connection_owner() -> Hashable:
    """Identifies who may reuse a connection. A connection cannot move to another event loop."""
    return asyncio.get_running_loop()


async def run_blocking(work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work)


async def run_cleanup(work: Work) -> None:
    """Runs a cleanup that continues even if the caller is cancelled."""
    task = asyncio.create_task(work())
    _cleanup_tasks.add(task)
    task.add_done_callback(_cleanup_tasks.discard)
    await asyncio.shield(task)


async def call_back(callback: Callable[[T], object] | None, value: T) -> None:
    if callback is not None and inspect.isawaitable(result := callback(value)):
        await result


def request_content(chunks: Chunks) -> bytes | AsyncIterable[bytes]:
    return chunks if isinstance(chunks, bytes | AsyncIterable) else _from_thread(iter(chunks))


async def _from_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
        yield chunk


class AwaitableContext(Coroutine[Any, Any, Managed]):
    """A coroutine that can be either awaited or used directly in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Managed]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Generator[Any, None, Managed]:
        return self._coroutine.__await__()

    async def __aenter__(self) -> Managed:
        self._opened = await self._coroutine
        await self._opened.__aenter__()
        return self._opened

    async def __aexit__(self, *error: Any) -> None:
        await self._opened.__aexit__(*error)


def awaitable_context(function: Callable[P, Coroutine[Any, Any, Managed]]) -> Callable[P, AwaitableContext[Managed]]:
    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> AwaitableContext[Managed]:
        return AwaitableContext(function(*args, **kwargs))

    return wrapper
