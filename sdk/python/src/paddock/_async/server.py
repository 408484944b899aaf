"""The server and its storage."""

from .._request import Request
from ..models import Collected, ServerInfo, ShutdownResult, StorageInfo, StorageReport
from .resource import AsyncResource


class AsyncServer(AsyncResource):
    """The server itself."""

    async def get(self) -> ServerInfo:
        """Returns its version, limits and pools."""
        return await self._transport.fetch(ServerInfo, Request("GET", self._path))

    async def shutdown(self, *, force: bool = False) -> ShutdownResult:
        """Pauses every sandbox, and then ends the server. With `force` it saves nothing."""
        request = Request("POST", self._path + "/shutdown", query={"force": force}, repeatable=True)
        return await self._transport.fetch(ShutdownResult, request)


class AsyncStorage(AsyncResource):
    """Where snapshots and volumes are kept."""

    async def get(self) -> StorageInfo:
        """Returns the schedule of snapshots, and how much they take."""
        return await self._transport.fetch(StorageInfo, Request("GET", self._path))

    async def check(self, *, quick: bool = False) -> StorageReport:
        """Reads every team's snapshots back. With `quick` it only makes sure that all is there."""
        request = Request("POST", self._path + "/check", query={"quick": quick}, repeatable=True)
        return await self._transport.fetch(StorageReport, request)

    async def collect(self) -> Collected:
        """Frees now what would be freed within minutes."""
        return await self._transport.fetch(Collected, Request("POST", self._path + "/collect", repeatable=True))
