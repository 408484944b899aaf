# Generated from _async/snapshots.py by generate_sync.py. DO NOT EDIT.
"""The team's snapshots."""

from .._request import Request, segment
from ..models import SnapshotInfo
from .reading import ReadableFiles
from .resource import Resource


class Snapshots(Resource):
    """Snapshots, each named by its ID or name. A sandbox's `snapshot` takes one."""

    def get(self, snapshot: str) -> SnapshotInfo:
        return self._transport.fetch(SnapshotInfo, Request("GET", self._path + segment(snapshot)))

    def files(self, snapshot: str) -> ReadableFiles:
        """Returns its files, which are read without starting it."""
        return ReadableFiles(self._transport, self._path + segment(snapshot))

    def delete(self, snapshot: str) -> None:
        """Sandboxes that were made from it go on working."""
        self._transport.send(Request("DELETE", self._path + segment(snapshot)))

    def list(self, *, sandbox: str | None = None, reason: str | None = None) -> list[SnapshotInfo]:
        """Returns them oldest first. `sandbox` is a name, or an ID that may be a deleted sandbox's."""
        return self._transport.items(SnapshotInfo, self._path, {"sandbox": sandbox, "reason": reason})
