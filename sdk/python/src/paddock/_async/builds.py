"""Template builds."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._body import Body
from .._dockerfile import ignored_in, read_dockerfile
from .._dockerignore import Ignored
from .._fields import fields_of
from .._pack import coalesce, pack_directory
from .._request import Request, segment
from ..models import Build
from ..options import BuildOptions
from .resource import AsyncResource
from .transport import json_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncBuilds(AsyncResource):
    """Manages template builds. To start a build and wait for it in one call, use `templates.build`."""

    async def start(self, name: str | None = None, **options: "Unpack[BuildOptions]") -> Build:
        """Uploads the local files that a build needs, starts the build, and returns without waiting for it."""
        body: dict[str, Any] = fields_of(BuildOptions, options) | {"name": name, "wait": False}
        context = None if body.get("context") is None else Path(body["context"])
        body["dockerfile"], ignored = read_dockerfile(body.get("dockerfile"), context)
        if context is not None:
            body["context"] = await self._upload(context, ignored)
        if contexts := options.get("contexts"):
            body["contexts"] = {
                key: await self._upload(Path(path), ignored_in(Path(path))) for key, path in contexts.items()
            }
        if archive := options.get("archive"):
            body["archive"] = await self._upload(Path(archive), Ignored())
        return await self._transport.fetch(Build, Request("POST", self._path, json=body))

    async def get(self, build: str) -> Build:
        """Fetches a build's present state."""
        return await self._transport.fetch(Build, Request("GET", self._path + segment(build)))

    async def wait(self, build: str) -> Build:
        """Waits for a build to finish. A failed build is returned instead of raised."""
        return await self._transport.fetch(Build, Request("GET", self._path + segment(build), query={"wait": True}))

    async def logs(self, build: str) -> AsyncGenerator[str, None]:
        """Yields a build's log from the beginning, until the build finishes."""
        async with aclosing(self._transport.events(f"{self._path}{segment(build)}/events")) as events:
            async for event in events:
                if text := event.data.get("data"):
                    yield text

    async def cancel(self, build: str) -> Build:
        """Cancels a build, and returns when it has stopped."""
        return await self._transport.fetch(
            Build, Request("POST", f"{self._path}{segment(build)}/cancel", repeatable=True)
        )

    async def _upload(self, source: Path, ignored: Ignored) -> str:
        if source.is_dir():
            return await self._send(Body(lambda: coalesce(pack_directory(source, ignored))))
        with source.open("rb") as file:
            return await self._send(Body.of(file))

    async def _send(self, body: Body) -> str:
        response = await self._transport.send(Request("PUT", "/v1/uploads", body=body))
        return str(json_of(response)["id"])

    async def list(self) -> list[Build]:
        """Lists the team's last 200 builds, oldest first."""
        return await self._transport.items(Build, self._path)
