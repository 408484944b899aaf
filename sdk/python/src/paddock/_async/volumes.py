"""The team's volumes."""

from .._request import Request, segment
from ..models import Volume
from ..options import Size
from .files import AsyncWritableFiles
from .resource import AsyncResource


class AsyncVolumes(AsyncResource):
    """Trees of files that outlive sandboxes, each named by its ID or name."""

    async def create(self, name: str, *, size: Size | None = None, from_volume: str | None = None) -> Volume:
        """Makes one, empty or as a copy. Its limit defaults to 10 GiB."""
        body = {"name": name, "size": size, "from": from_volume}
        return await self._transport.fetch(Volume, Request("POST", self._path, json=body))

    async def get(self, volume: str) -> Volume:
        return await self._transport.fetch(Volume, Request("GET", self._path + segment(volume)))

    def files(self, volume: str) -> AsyncWritableFiles:
        """Returns its files. They can always be read, and can be written while no running sandbox has the volume."""
        return AsyncWritableFiles(self._transport, self._path + segment(volume))

    async def resize(self, volume: str, size: Size) -> Volume:
        return await self._transport.fetch(Volume, Request("PATCH", self._path + segment(volume), json={"size": size}))

    async def delete(self, volume: str) -> None:
        """Erases one that no sandbox has."""
        await self._transport.send(Request("DELETE", self._path + segment(volume)))

    async def list(self) -> list[Volume]:
        return await self._transport.items(Volume, self._path)
