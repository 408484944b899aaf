"""The team's volumes."""

from .._request import Request, segment
from ..models import Volume
from ..options import Size
from .files import AsyncWritableFiles
from .resource import AsyncResource


class AsyncVolumes(AsyncResource):
    """Manages volumes: directory trees that outlive sandboxes. A volume is identified by its ID or name."""

    async def create(self, name: str, *, size: Size | None = None, from_volume: str | None = None) -> Volume:
        """Creates a volume, either empty or as a copy of `from_volume`. The size limit defaults to 10 GiB."""
        body = {"name": name, "size": size, "from": from_volume}
        return await self._transport.fetch(Volume, Request("POST", self._path, json=body))

    async def get(self, volume: str) -> Volume:
        """Finds a volume by its ID or name."""
        return await self._transport.fetch(Volume, Request("GET", self._path + segment(volume)))

    def files(self, volume: str) -> AsyncWritableFiles:
        """Gives access to a volume's files. Reads always work. Writes work while no running sandbox mounts it."""
        return AsyncWritableFiles(self._transport, self._path + segment(volume))

    async def resize(self, volume: str, size: Size) -> Volume:
        """Sets a volume's size limit. A sandbox that mounts the volume sees the new limit when it next starts."""
        return await self._transport.fetch(Volume, Request("PATCH", self._path + segment(volume), json={"size": size}))

    async def delete(self, volume: str) -> None:
        """Deletes a volume. No sandbox may have the volume mounted."""
        await self._transport.send(Request("DELETE", self._path + segment(volume)))

    async def list(self) -> list[Volume]:
        """Lists volumes, oldest first."""
        return await self._transport.items(Volume, self._path)
