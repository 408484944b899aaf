"""The team's snapshots."""

from .._request import Request, segment
from ..models import SnapshotInfo
from .reading import AsyncReadableFiles
from .resource import AsyncResource


class AsyncSnapshots(AsyncResource):
    """Snapshots, each named by its ID or name. A sandbox's `snapshot` takes one."""

    async def get(self, snapshot: str) -> SnapshotInfo:
        return await self._transport.fetch(SnapshotInfo, Request("GET", self._path + segment(snapshot)))

    def files(self, snapshot: str) -> AsyncReadableFiles:
        """Returns its files, which are read without starting it."""
        return AsyncReadableFiles(self._transport, self._path + segment(snapshot))

    async def delete(self, snapshot: str) -> None:
        """Sandboxes that were made from it go on working."""
        await self._transport.send(Request("DELETE", self._path + segment(snapshot)))

    async def list(self, *, sandbox: str | None = None, reason: str | None = None) -> list[SnapshotInfo]:
        """Returns them oldest first. `sandbox` is a name, or an ID that may be a deleted sandbox's."""
        return await self._transport.items(SnapshotInfo, self._path, {"sandbox": sandbox, "reason": reason})
