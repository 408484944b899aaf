"""The base of each group of calls."""

from .transport import AsyncTransport


class AsyncResource:
    def __init__(self, transport: AsyncTransport, path: str) -> None:
        self._transport, self._path = transport, path
