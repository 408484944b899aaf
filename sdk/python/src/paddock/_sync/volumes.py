# Generated from _async/volumes.py by generate_sync.py. DO NOT EDIT.
"""The team's volumes."""

from .._request import Request, segment
from ..models import Volume
from ..options import Size
from .files import WritableFiles
from .resource import Resource


class Volumes(Resource):
    """Trees of files that outlive sandboxes, each named by its ID or name."""

    def create(self, name: str, *, size: Size | None = None, from_volume: str | None = None) -> Volume:
        """Makes one, empty or as a copy. Its limit defaults to 10 GiB."""
        body = {"name": name, "size": size, "from": from_volume}
        return self._transport.fetch(Volume, Request("POST", self._path, json=body))

    def get(self, volume: str) -> Volume:
        return self._transport.fetch(Volume, Request("GET", self._path + segment(volume)))

    def files(self, volume: str) -> WritableFiles:
        """Returns its files. They can always be read, and can be written while no running sandbox has the volume."""
        return WritableFiles(self._transport, self._path + segment(volume))

    def resize(self, volume: str, size: Size) -> Volume:
        return self._transport.fetch(Volume, Request("PATCH", self._path + segment(volume), json={"size": size}))

    def delete(self, volume: str) -> None:
        """Erases one that no sandbox has."""
        self._transport.send(Request("DELETE", self._path + segment(volume)))

    def list(self) -> list[Volume]:
        return self._transport.items(Volume, self._path)
