"""A sandbox's contexts."""

from collections.abc import Mapping

from .._request import Request, segment
from ..models import ContextInfo
from .resource import AsyncResource


class AsyncContexts(AsyncResource):
    """Interpreters that keep their state between cells. Each is named by its ID or name."""

    async def create(
        self,
        name: str | None = None,
        *,
        language: str | None = None,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> ContextInfo:
        """Returns when its kernel is ready. If a context has the name, that one is returned."""
        body = {"name": name, "language": language, "user": user, "cwd": cwd, "env": env}
        return await self._transport.fetch(ContextInfo, Request("POST", self._path, json=body))

    async def restart(self, context: str) -> ContextInfo:
        """Ends its cells and processes, and gives it a new kernel."""
        return await self._transport.fetch(ContextInfo, Request("POST", f"{self._path}{segment(context)}/restart"))

    async def delete(self, context: str) -> None:
        await self._transport.send(Request("DELETE", self._path + segment(context)))

    async def list(self) -> list[ContextInfo]:
        return await self._transport.items(ContextInfo, self._path)
