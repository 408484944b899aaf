# Generated from _async/server.py by generate_sync.py. DO NOT EDIT.
"""The server and its storage."""

from .._request import Request
from ..models import Collected, ServerInfo, ShutdownResult, StorageInfo, StorageReport
from .resource import Resource


class Server(Resource):
    """Manages the server itself."""

    def get(self) -> ServerInfo:
        """Returns the server's version, limits and warm pools."""
        return self._transport.fetch(ServerInfo, Request("GET", self._path))

    def shutdown(self, *, force: bool = False) -> ShutdownResult:
        """Pauses every sandbox, then stops the server. With `force`, it stops the sandboxes without saving them."""
        request = Request("POST", self._path + "/shutdown", query={"force": force}, repeatable=True)
        return self._transport.fetch(ShutdownResult, request)


class Storage(Resource):
    """Manages the storage that holds snapshots and volumes."""

    def get(self) -> StorageInfo:
        """Returns the snapshot schedule, and the space that snapshots use."""
        return self._transport.fetch(StorageInfo, Request("GET", self._path))

    def check(self, *, quick: bool = False) -> StorageReport:
        """Verifies every team's snapshots by reading them back. With `quick`, it checks only that the data exists."""
        request = Request("POST", self._path + "/check", query={"quick": quick}, repeatable=True)
        return self._transport.fetch(StorageReport, request)

    def collect(self) -> Collected:
        """Frees unused storage now, instead of within the next few minutes."""
        return self._transport.fetch(Collected, Request("POST", self._path + "/collect", repeatable=True))
