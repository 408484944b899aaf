# Generated from _async/snapshots.py by generate_sync.py. DO NOT EDIT.
"""The team's snapshots."""

from .._request import Request, segment
from ..models import SnapshotInfo
from .reading import ReadableFiles
from .resource import Resource


class Snapshots(Resource):
    """Manages snapshots. A snapshot is identified by its ID or name. To take a snapshot, use `box.snapshot`."""

    def get(self, snapshot: str) -> SnapshotInfo:
        """Finds a snapshot by its ID or name."""
        return self._transport.fetch(SnapshotInfo, Request("GET", self._path + segment(snapshot)))

    def files(self, snapshot: str) -> ReadableFiles:
        """Gives read access to a snapshot's files, without starting a sandbox."""
        return ReadableFiles(self._transport, self._path + segment(snapshot))

    def delete(self, snapshot: str) -> None:
        """Deletes a snapshot. Sandboxes that were created from the snapshot keep working."""
        self._transport.send(Request("DELETE", self._path + segment(snapshot)))

    def list(self, *, sandbox: str | None = None, reason: str | None = None) -> list[SnapshotInfo]:
        """Lists snapshots, oldest first. `sandbox` is a name, or an ID, which works even for a deleted sandbox."""
        return self._transport.items(SnapshotInfo, self._path, {"sandbox": sandbox, "reason": reason})
