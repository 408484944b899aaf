"""Connects to servers that listen inside a sandbox."""

import socket
from collections.abc import Generator
from contextlib import contextmanager

import httpcore
import httpx

from .._body import as_bytes
from .._request import Request, segment
from ..errors import ConnectionFailedError
from ..models import Port
from . import runtime
from .resource import AsyncResource


class AsyncConnection:
    """A TCP connection to a port in a sandbox. Leaving a `with` block closes the connection."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._stream: httpcore.AsyncNetworkStream = response.extensions["network_stream"]

    async def __aenter__(self) -> "AsyncConnection":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def write(self, data: str | bytes) -> None:
        """Sends all of the data."""
        with _as_socket_errors():
            await self._stream.write(as_bytes(data))

    async def read(self, size: int = 64 << 10, *, timeout: float | None = None) -> bytes:
        """Returns up to `size` bytes as soon as any are available. It returns no bytes at the end of the stream."""
        with _as_socket_errors():
            return await self._stream.read(size, timeout)

    def write_eof(self) -> None:
        """Closes the sending half of the connection. You can still read the reply."""
        inner = self._stream.get_extra_info("socket")
        # Shut down a duplicate of the socket, because a TLS socket stops decrypting once it is shut down.
        with socket.fromfd(inner.fileno(), inner.family, socket.SOCK_STREAM) as plain:
            plain.shutdown(socket.SHUT_WR)

    async def close(self) -> None:
        """Closes the connection."""
        await self._response.aclose()


@contextmanager
def _as_socket_errors() -> Generator[None, None, None]:
    try:
        yield
    except httpcore.TimeoutException:
        raise TimeoutError("no data arrived from the port before the timeout") from None
    except httpcore.NetworkError as error:
        raise ConnectionFailedError(f"the connection to the port broke: {error}; connect again") from error


class AsyncPorts(AsyncResource):
    """Manages access to a sandbox's ports."""

    async def open(self, port: int, *, public: bool | None = None) -> Port:
        """Gives a port a URL, or returns the URL that the port already has. A `public` port needs no token."""
        body = {"port": port, "public": public}
        return await self._transport.fetch(Port, Request("POST", self._path, json=body, repeatable=True))

    async def close(self, port: int) -> None:
        """Removes a port's URL and token, and disconnects its visitors."""
        await self._transport.send(Request("DELETE", self._path + segment(str(port))))

    @runtime.awaitable_context
    async def connect(self, port: int) -> AsyncConnection:
        """Opens a TCP connection to any port, whether or not the port has a URL."""
        headers = {"Connection": "Upgrade", "Upgrade": "tcp"}
        response = await self._transport.upgrade(
            Request("GET", f"{self._path}{segment(str(port))}/connect", headers=headers)
        )
        if response.status_code != 101:
            await response.aclose()
            raise ConnectionFailedError("a proxy blocked the upgrade to TCP; configure it to pass the Upgrade header")
        return AsyncConnection(response)

    async def list(self) -> list[Port]:
        """Lists the ports that have URLs."""
        return await self._transport.items(Port, self._path)
