# Generated from _async/contexts.py by generate_sync.py. DO NOT EDIT.
"""A sandbox's contexts."""

from collections.abc import Mapping

from .._request import Request, segment
from ..models import ContextInfo
from .resource import Resource


class Contexts(Resource):
    """Interpreters that keep their state between cells. Each is named by its ID or name."""

    def create(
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
        return self._transport.fetch(ContextInfo, Request("POST", self._path, json=body))

    def restart(self, context: str) -> ContextInfo:
        """Ends its cells and processes, and gives it a new kernel."""
        return self._transport.fetch(ContextInfo, Request("POST", f"{self._path}{segment(context)}/restart"))

    def delete(self, context: str) -> None:
        self._transport.send(Request("DELETE", self._path + segment(context)))

    def list(self) -> list[ContextInfo]:
        return self._transport.items(ContextInfo, self._path)
