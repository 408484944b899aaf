# Generated from _async/watch.py by generate_sync.py. DO NOT EDIT.
"""The handle for a file watch."""

from collections.abc import Generator
from contextlib import closing, suppress

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import FileChange, WatchInfo
from . import runtime
from .transport import Transport


class Watch:
    """A log of the file changes under a path. Leaving a `with` block closes the watch."""

    def __init__(self, transport: Transport, sandbox_path: str, info: WatchInfo) -> None:
        self.info = info
        self.after = 0
        """The sequence number of the last change that was yielded. The next loop continues after that change."""
        self._transport = transport
        self._path = f"{sandbox_path}/watches{segment(info.id)}"

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.run_cleanup(self.close)

    def __iter__(self) -> Generator[FileChange, None]:
        """Yields each change, including future changes, until the watch is closed."""
        with closing(self._transport.events(self._path + "/events", {"after": self.after})) as events:
            for event in events:
                if event.name == "change":
                    change = load(FileChange, event.data)
                    self.after = change.sequence
                    yield change

    def close(self) -> None:
        """Closes the watch, and ends any loops over it. Closing a watch twice is harmless."""
        with suppress(NotFoundError):
            self._transport.send(Request("DELETE", self._path))
