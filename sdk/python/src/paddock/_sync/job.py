# Generated from _async/job.py by generate_sync.py. DO NOT EDIT.
"""What turns, batches and GPU leases share: a record, and a numbered log that ends with it."""

from collections.abc import Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Generic, TypeVar

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import BatchInfo, GPULeaseInfo, TurnInfo
from . import runtime
from .transport import Transport

if TYPE_CHECKING:
    from typing import Self

Info = TypeVar("Info", bound=TurnInfo | BatchInfo | GPULeaseInfo)
Entry = TypeVar("Entry")


class Job(Generic[Info, Entry]):
    _ROUTE: str
    _ENTRY: type[Entry]

    def __init__(self, transport: Transport, info: Info) -> None:
        self.id = info.id
        self.info = info
        """Its record as it was last seen."""
        self._transport, self._path = transport, self._ROUTE + segment(info.id)
        self._seen = 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}, {self.info.state}>"

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.finish(self._end)

    def _end(self) -> None:
        if self.info.ended_at is None:
            with suppress(NotFoundError):
                self.cancel()

    def __iter__(self) -> Generator[Entry, None]:
        return self.events()

    def events(self, after: int = 0) -> Generator[Entry, None]:
        """Yields the entries of its log whose numbers are above `after`, in order and each once, until it ends.

        Afterwards `info` says how it ended.
        """
        with closing(self._transport.events(self._path + "/events", {"after": after})) as events:
            for event in events:
                if event.name == "entry":
                    self._seen = max(self._seen, int(event.id))
                    yield load(self._ENTRY, event.data)
                elif event.name == "end":
                    self.info = load(type(self.info), event.data)

    def refresh(self) -> Info:
        """Returns its record as it is now."""
        return self._record(Request("GET", self._path))

    def wait(self) -> Info:
        """Returns its record when it has ended. One that fails is a result."""
        if self.info.ended_at is None:
            for _ in self.events(max(self._seen, self._logged())):
                pass
        return self.info

    def cancel(self) -> Info:
        """Stops it, and returns when it has ended."""
        return self._record(Request("POST", self._path + "/cancel"))

    def _logged(self) -> int:
        """How many entries its record says that the log has, which a wait need not read."""
        return 0

    def _record(self, request: Request) -> Info:
        self.info = self._transport.fetch(type(self.info), request)
        return self.info
