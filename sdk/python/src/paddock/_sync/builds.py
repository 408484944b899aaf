# Generated from _async/builds.py by generate_sync.py. DO NOT EDIT.
"""Template builds."""

from collections.abc import Generator
from contextlib import closing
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
from .resource import Resource
from .transport import json_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Builds(Resource):
    """Manages template builds. To start a build and wait for it in one call, use `templates.build`."""

    def start(self, name: str | None = None, **options: "Unpack[BuildOptions]") -> Build:
        """Uploads the local files that a build needs, starts the build, and returns without waiting for it."""
        body: dict[str, Any] = fields_of(BuildOptions, options) | {"name": name, "wait": False}
        context = None if body.get("context") is None else Path(body["context"])
        body["dockerfile"], ignored = read_dockerfile(body.get("dockerfile"), context)
        if context is not None:
            body["context"] = self._upload(context, ignored)
        if contexts := options.get("contexts"):
            body["contexts"] = {key: self._upload(Path(path), ignored_in(Path(path))) for key, path in contexts.items()}
        if archive := options.get("archive"):
            body["archive"] = self._upload(Path(archive), Ignored())
        return self._transport.fetch(Build, Request("POST", self._path, json=body))

    def get(self, build: str) -> Build:
        """Fetches a build's present state."""
        return self._transport.fetch(Build, Request("GET", self._path + segment(build)))

    def wait(self, build: str) -> Build:
        """Waits for a build to finish. A failed build is returned instead of raised."""
        return self._transport.fetch(Build, Request("GET", self._path + segment(build), query={"wait": True}))

    def logs(self, build: str) -> Generator[str, None]:
        """Yields a build's log from the beginning, until the build finishes."""
        with closing(self._transport.events(f"{self._path}{segment(build)}/events")) as events:
            for event in events:
                if text := event.data.get("data"):
                    yield text

    def cancel(self, build: str) -> Build:
        """Cancels a build, and returns when it has stopped."""
        return self._transport.fetch(Build, Request("POST", f"{self._path}{segment(build)}/cancel", repeatable=True))

    def _upload(self, source: Path, ignored: Ignored) -> str:
        if source.is_dir():
            return self._send(Body(lambda: coalesce(pack_directory(source, ignored))))
        with source.open("rb") as file:
            return self._send(Body.of(file))

    def _send(self, body: Body) -> str:
        response = self._transport.send(Request("PUT", "/v1/uploads", body=body))
        return str(json_of(response)["id"])

    def list(self) -> list[Build]:
        """Lists the team's last 200 builds, oldest first."""
        return self._transport.items(Build, self._path)
