# Generated from _async/builds.py by generate_sync.py. DO NOT EDIT.
"""The builds of templates."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._body import Body
from .._dockerignore import Ignored
from .._fields import fields_of
from .._pack import joined, pack_folder
from .._recipe import ignored_in, read_recipe
from .._request import Request, segment
from ..models import Build
from ..options import BuildOptions
from .resource import Resource
from .transport import json_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Builds(Resource):
    """The builds of templates. `templates.build` is the short way."""

    def start(self, name: str | None = None, **options: "Unpack[BuildOptions]") -> Build:
        """Sends what the build needs from this machine, and returns while it runs."""
        body: dict[str, Any] = fields_of(BuildOptions, options) | {"name": name, "wait": False}
        context = None if body.get("context") is None else Path(body["context"])
        body["dockerfile"], ignored = read_recipe(body.get("dockerfile"), context)
        if context is not None:
            body["context"] = self._upload(context, ignored)
        if contexts := options.get("contexts"):
            body["contexts"] = {key: self._upload(Path(path), ignored_in(Path(path))) for key, path in contexts.items()}
        if archive := options.get("archive"):
            body["archive"] = self._upload(Path(archive), Ignored())
        return self._transport.fetch(Build, Request("POST", self._path, json=body))

    def get(self, build: str) -> Build:
        return self._transport.fetch(Build, Request("GET", self._path + segment(build)))

    def wait(self, build: str) -> Build:
        """Returns it when it has ended. One that fails is a result."""
        return self._transport.fetch(Build, Request("GET", self._path + segment(build), query={"wait": True}))

    def logs(self, build: str) -> Generator[str, None]:
        """Yields its log from the start, until it ends."""
        with closing(self._transport.events(f"{self._path}{segment(build)}/events")) as events:
            for event in events:
                if text := event.data.get("data"):
                    yield text

    def cancel(self, build: str) -> Build:
        """Returns it when it has ended."""
        return self._transport.fetch(Build, Request("POST", f"{self._path}{segment(build)}/cancel", repeatable=True))

    def _upload(self, source: Path, ignored: Ignored) -> str:
        if source.is_dir():
            return self._send(Body(lambda: joined(pack_folder(source, ignored))))
        with source.open("rb") as file:
            return self._send(Body.of(file))

    def _send(self, body: Body) -> str:
        return str(json_of(self._transport.send(Request("PUT", "/v1/uploads", body=body)))["id"])

    def list(self) -> list[Build]:
        """Returns the team's last 200, oldest first."""
        return self._transport.items(Build, self._path)
