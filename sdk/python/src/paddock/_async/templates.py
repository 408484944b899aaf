"""The team's templates."""

from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING

from .._request import Request, segment
from .._unpack import open_download
from ..errors import BuildFailedError
from ..models import Template
from ..options import BuildOptions, LocalPath
from . import runtime
from .builds import AsyncBuilds
from .interruption import stop_if_interrupted
from .resource import AsyncResource

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LOG_TAIL_LENGTH = 64 << 10


class AsyncTemplates(AsyncResource):
    """Manages templates, which sandboxes start from. A template is identified as NAME, NAME:TAG or NAME@DIGEST."""

    async def build(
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
        builds = AsyncBuilds(self._transport, "/v1/builds")
        build = await builds.start(name, **options)

        log = ""
        async with stop_if_interrupted(lambda: builds.cancel(build.id)), aclosing(builds.logs(build.id)) as texts:
            async for text in texts:
                log = (log + text)[-_LOG_TAIL_LENGTH:]
                await runtime.call_back(on_log, text)
        ended = await builds.wait(build.id)
        if ended.state != "succeeded":
            raise BuildFailedError(ended, log)
        return await self.get(f"{ended.template.partition(':')[0]}@{ended.digest}")

    async def get(self, template: str) -> Template:
        """Describes one version of a template."""
        return await self._transport.fetch(Template, Request("GET", self._path + segment(template)))

    async def prepare(self, name: str) -> Template:
        """Builds a built-in template now, instead of on its first use."""
        return await self._transport.fetch(
            Template, Request("POST", f"{self._path}{segment(name)}/prepare", repeatable=True)
        )

    async def tag(self, template: str, tag: str) -> Template:
        """Points a tag at a version of a template."""
        return await self._transport.fetch(
            Template, Request("POST", f"{self._path}{segment(template)}/tags", json={"tag": tag})
        )

    async def export(self, template: str, local: LocalPath) -> Path:
        """Saves a template as an OCI image archive. `build` accepts that file as its `archive`."""
        with open_download(Path(local)) as file:
            await self._transport.save(Request("GET", f"{self._path}{segment(template)}/export"), file)
        return Path(local)

    async def delete(self, template: str) -> None:
        """Deletes every version of NAME, one version, or one tag. Sandboxes that use the template keep working."""
        await self._transport.send(Request("DELETE", self._path + segment(template)))

    async def list(self) -> list[Template]:
        """Lists the built-in templates, and every version of the team's templates."""
        return await self._transport.items(Template, self._path)
