"""The handle for a file watch."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import FileChange, WatchInfo
from . import runtime
from .transport import AsyncTransport


class AsyncWatch:
    """A log of the file changes under a path. Leaving a `with` block closes the watch."""

    def __init__(self, transport: AsyncTransport, sandbox_path: str, info: WatchInfo) -> None:
        self.info = info
        self.after = 0
        """The sequence number of the last change that was yielded. The next loop continues after that change."""
        self._transport = transport
        self._path = f"{sandbox_path}/watches{segment(info.id)}"

    async def __aenter__(self) -> "AsyncWatch":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.run_cleanup(self.close)

    async def __aiter__(self) -> AsyncGenerator[FileChange, None]:
        """Yields each change, including future changes, until the watch is closed."""
        async with aclosing(self._transport.events(self._path + "/events", {"after": self.after})) as events:
            async for event in events:
                if event.name == "change":
                    change = load(FileChange, event.data)
                    self.after = change.sequence
                    yield change

    async def close(self) -> None:
        """Closes the watch, and ends any loops over it. Closing a watch twice is harmless."""
        with suppress(NotFoundError):
            await self._transport.send(Request("DELETE", self._path))
