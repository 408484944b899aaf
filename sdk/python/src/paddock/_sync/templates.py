# Generated from _async/templates.py by generate_sync.py. DO NOT EDIT.
"""The team's templates."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from .._request import Request, segment
from .._unpack import open_download
from ..errors import BuildFailedError
from ..models import Template
from ..options import BuildOptions, LocalPath
from . import runtime
from .builds import Builds
from .interruption import stop_if_interrupted
from .resource import Resource

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LOG_TAIL_LENGTH = 64 << 10


class Templates(Resource):
    """Manages templates, which sandboxes start from. A template is identified as NAME, NAME:TAG or NAME@DIGEST."""

    def build(
        self,
        name: str | None = None,
        *,
        on_log: Callable[[str], object] | None = None,
        **options: "Unpack[BuildOptions]",
    ) -> Template:
        """Builds a new version of a template and waits for it. Raises BuildFailedError if the build fails.

        Interrupting this call cancels the build. `name` is optional only for the archive of an exported template, which
        contains its own name.
        """
        builds = Builds(self._transport, "/v1/builds")
        build = builds.start(name, **options)

        log = ""
        with stop_if_interrupted(lambda: builds.cancel(build.id)), closing(builds.logs(build.id)) as texts:
            for text in texts:
                log = (log + text)[-_LOG_TAIL_LENGTH:]
                runtime.call_back(on_log, text)
        ended = builds.wait(build.id)
        if ended.state != "succeeded":
            raise BuildFailedError(ended, log)
        return self.get(f"{ended.template.partition(':')[0]}@{ended.digest}")

    def get(self, template: str) -> Template:
        """Describes one version of a template."""
        return self._transport.fetch(Template, Request("GET", self._path + segment(template)))

    def prepare(self, name: str) -> Template:
        """Builds a built-in template now, instead of on its first use."""
        return self._transport.fetch(Template, Request("POST", f"{self._path}{segment(name)}/prepare", repeatable=True))

    def tag(self, template: str, tag: str) -> Template:
        """Points a tag at a version of a template."""
        return self._transport.fetch(
            Template, Request("POST", f"{self._path}{segment(template)}/tags", json={"tag": tag})
        )

    def export(self, template: str, local: LocalPath) -> Path:
        """Saves a template as an OCI image archive. `build` accepts that file as its `archive`."""
        with open_download(Path(local)) as file:
            self._transport.save(Request("GET", f"{self._path}{segment(template)}/export"), file)
        return Path(local)

    def delete(self, template: str) -> None:
        """Deletes every version of NAME, one version, or one tag. Sandboxes that use the template keep working."""
        self._transport.send(Request("DELETE", self._path + segment(template)))

    def list(self) -> list[Template]:
        """Lists the built-in templates, and every version of the team's templates."""
        return self._transport.items(Template, self._path)
