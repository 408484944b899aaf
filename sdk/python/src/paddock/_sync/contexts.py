# Generated from _async/contexts.py by generate_sync.py. DO NOT EDIT.
"""The contexts in which a sandbox runs cells."""

from collections.abc import Mapping

from .._request import Request, segment
from ..models import ContextInfo
from .resource import Resource


class Contexts(Resource):
    """Manages contexts: interpreters that keep their state between cells. Each is identified by its ID or name."""

    def create(
        self,
        name: str | None = None,
        *,
        language: str | None = None,
        user: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> ContextInfo:
        """Creates a context and waits for its kernel to be ready, or returns the existing context with that name."""
        body = {"name": name, "language": language, "user": user, "cwd": cwd, "env": env}
        return self._transport.fetch(ContextInfo, Request("POST", self._path, json=body))

    def restart(self, context: str) -> ContextInfo:
        """Stops a context's cells and processes, and gives the context a new kernel."""
        return self._transport.fetch(ContextInfo, Request("POST", f"{self._path}{segment(context)}/restart"))

    def delete(self, context: str) -> None:
        """Deletes a context, and stops its cells and processes."""
        self._transport.send(Request("DELETE", self._path + segment(context)))

    def list(self) -> list[ContextInfo]:
        """Lists the contexts, oldest first."""
        return self._transport.items(ContextInfo, self._path)
