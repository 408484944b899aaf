# Generated from _async/templates.py by generate_sync.py. DO NOT EDIT.
"""The team's templates."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from .._request import Request, segment
from .._unpack import destination
from ..errors import BuildFailedError
from ..models import Template
from ..options import BuildOptions, LocalPath
from . import runtime
from .builds import Builds
from .resource import Resource
from .undoing import undoing

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LOG_KEPT = 64 << 10


class Templates(Resource):
    """What sandboxes start from. Each is named as NAME, NAME:TAG or NAME@DIGEST."""

    def build(
        self,
        name: str | None = None,
        *,
        on_log: Callable[[str], object] | None = None,
        **options: "Unpack[BuildOptions]",
    ) -> Template:
        """Returns a new version when it is ready, or raises BuildFailedError. Interrupting the call cancels it.

        The name may be left out only for the archive of an exported template, which has its own.
        """
        builds, log = Builds(self._transport, "/v1/builds"), ""
        build = builds.start(name, **options)
        with undoing(lambda: builds.cancel(build.id)), closing(builds.logs(build.id)) as texts:
            for text in texts:
                log = (log + text)[-_LOG_KEPT:]
                runtime.deliver(on_log, text)
        ended = builds.wait(build.id)
        if ended.state != "succeeded":
            raise BuildFailedError(ended, log)
        return self.get(f"{ended.template.partition(':')[0]}@{ended.digest}")

    def get(self, template: str) -> Template:
        return self._transport.fetch(Template, Request("GET", self._path + segment(template)))

    def prepare(self, name: str) -> Template:
        """Builds a built-in template now, and not at its first use."""
        return self._transport.fetch(Template, Request("POST", f"{self._path}{segment(name)}/prepare", repeatable=True))

    def tag(self, template: str, tag: str) -> Template:
        """Moves a tag to a version."""
        return self._transport.fetch(
            Template, Request("POST", f"{self._path}{segment(template)}/tags", json={"tag": tag})
        )

    def export(self, template: str, local: LocalPath) -> Path:
        """Saves it as an OCI image archive, which `build` takes as `archive`."""
        with destination(Path(local)) as file:
            self._transport.save(Request("GET", f"{self._path}{segment(template)}/export"), file)
        return Path(local)

    def delete(self, template: str) -> None:
        """Removes all of NAME, one version, or a tag. Sandboxes that were made from it go on working."""
        self._transport.send(Request("DELETE", self._path + segment(template)))

    def list(self) -> list[Template]:
        """Returns the built-in templates, and every version of the team's."""
        return self._transport.items(Template, self._path)
