# Generated from _async/watch.py by generate_sync.py. DO NOT EDIT.
"""A handle on a watch."""

from collections.abc import Generator
from contextlib import closing, suppress

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import FileChange, WatchInfo
from . import runtime
from .transport import Transport


class Watch:
    """A log of the changes under a path. Leaving a `with` block closes it."""

    def __init__(self, transport: Transport, sandbox_path: str, info: WatchInfo) -> None:
        self.info = info
        self.after = 0
        """The sequence of the last change that was yielded, after which the next loop goes on."""
        self._transport, self._path = transport, f"{sandbox_path}/watches{segment(info.id)}"

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.finish(self.close)

    def __iter__(self) -> Generator[FileChange, None]:
        """Yields each change, those to come too, until the watch is closed."""
        with closing(self._transport.events(self._path + "/events", {"after": self.after})) as events:
            for event in events:
                if event.name == "change":
                    change = load(FileChange, event.data)
                    self.after = change.sequence
                    yield change

    def close(self) -> None:
        with suppress(NotFoundError):
            self._transport.send(Request("DELETE", self._path))
