"""The server and its storage."""

from .._request import Request
from ..models import Collected, ServerInfo, ShutdownResult, StorageInfo, StorageReport
from .resource import AsyncResource


class AsyncServer(AsyncResource):
    """Manages the server itself."""

    async def get(self) -> ServerInfo:
        """Returns the server's version, limits and warm pools."""
        return await self._transport.fetch(ServerInfo, Request("GET", self._path))

    async def shutdown(self, *, force: bool = False) -> ShutdownResult:
        """Pauses every sandbox, then stops the server. With `force`, it stops the sandboxes without saving them."""
        request = Request("POST", self._path + "/shutdown", query={"force": force}, repeatable=True)
        return await self._transport.fetch(ShutdownResult, request)


class AsyncStorage(AsyncResource):
    """Manages the storage that holds snapshots and volumes."""

    async def get(self) -> StorageInfo:
        """Returns the snapshot schedule, and the space that snapshots use."""
        return await self._transport.fetch(StorageInfo, Request("GET", self._path))

    async def check(self, *, quick: bool = False) -> StorageReport:
        """Verifies every team's snapshots by reading them back. With `quick`, it checks only that the data exists."""
        request = Request("POST", self._path + "/check", query={"quick": quick}, repeatable=True)
        return await self._transport.fetch(StorageReport, request)

    async def collect(self) -> Collected:
        """Frees unused storage now, instead of within the next few minutes."""
        return await self._transport.fetch(Collected, Request("POST", self._path + "/collect", repeatable=True))
