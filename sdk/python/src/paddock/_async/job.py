"""The base of the handles for turns, batches and GPU leases. Each such job has a state and a numbered log."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Generic, TypeVar

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import BatchInfo, GPULeaseInfo, TurnInfo
from . import runtime
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing import Self

Info = TypeVar("Info", bound=TurnInfo | BatchInfo | GPULeaseInfo)
Entry = TypeVar("Entry")


class AsyncJob(Generic[Info, Entry]):
    _ROUTE: str
    _ENTRY: type[Entry]

    def __init__(self, transport: AsyncTransport, info: Info) -> None:
        self.id = info.id
        self.info = info
        """The state of the job when it was last fetched."""
        self._transport = transport
        self._path = self._ROUTE + segment(info.id)
        self._seen = 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}, {self.info.state}>"

    async def __aenter__(self) -> "Self":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.run_cleanup(self._stop_if_running)

    async def _stop_if_running(self) -> None:
        if self.info.ended_at is None:
            with suppress(NotFoundError):
                await self.cancel()

    def __aiter__(self) -> AsyncGenerator[Entry, None]:
        return self.events()

    async def events(self, after: int = 0) -> AsyncGenerator[Entry, None]:
        """Yields each log entry whose number is greater than `after`, once and in order, until the job finishes.

        Afterwards `info` says how the job ended.
        """
        async with aclosing(self._transport.events(self._path + "/events", {"after": after})) as events:
            async for event in events:
                if event.name == "entry":
                    self._seen = max(self._seen, int(event.id))
                    yield load(self._ENTRY, event.data)
                elif event.name == "end":
                    self.info = load(type(self.info), event.data)

    async def refresh(self) -> Info:
        """Fetches the job's present state."""
        return await self._fetch_info(Request("GET", self._path))

    async def wait(self) -> Info:
        """Waits for the job to finish, and returns its final state. A failed job is returned instead of raised."""
        if self.info.ended_at is None:
            async for _ in self.events(max(self._seen, self._known_entries())):
                pass
        return self.info

    async def cancel(self) -> Info:
        """Cancels the job, and returns when it has stopped."""
        return await self._fetch_info(Request("POST", self._path + "/cancel"))

    def _known_entries(self) -> int:
        """Returns the number of log entries that `info` accounts for, which `wait` can skip."""
        return 0

    async def _fetch_info(self, request: Request) -> Info:
        self.info = await self._transport.fetch(type(self.info), request)
        return self.info
