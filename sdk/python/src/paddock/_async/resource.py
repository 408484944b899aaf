"""The base class for a group of calls under one URL path."""

from .transport import AsyncTransport


class AsyncResource:
    def __init__(self, transport: AsyncTransport, path: str) -> None:
        self._transport = transport
        self._path = path
