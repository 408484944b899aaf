# Generated from _async/audit.py by generate_sync.py. DO NOT EDIT.
"""The audit log and its webhooks."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._fields import fields_of
from .._request import Request, segment, texts
from .._unpack import destination
from .._wire import load
from ..models import AuditCheckpoint, AuditEvent, Webhook
from ..options import AuditFilter, LocalPath
from .resource import Resource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Audit(Resource):
    """The signed record of what happened. The team is the key's own, unless an operator names another."""

    def follow(self, **only: "Unpack[AuditFilter]") -> Generator[AuditEvent, None]:
        """Yields events, those to come too, for as long as it is asked."""
        with closing(self._transport.events(self._path + "/follow", _query(only))) as events:
            for event in events:
                if event.name == "event":
                    yield load(AuditEvent, event.data)

    def export(self, local: LocalPath, *, team: str | None = None) -> Path:
        """Saves the whole log as JSON lines, which `paddock audit verify` checks."""
        with destination(Path(local)) as file:
            self._transport.save(Request("GET", self._path + "/export", query={"team": team}), file)
        return Path(local)

    def checkpoint(self, *, team: str | None = None) -> AuditCheckpoint:
        """Signs the log as it is now."""
        return self._transport.fetch(AuditCheckpoint, Request("GET", self._path + "/checkpoint", query={"team": team}))

    def list(self, **only: "Unpack[AuditFilter]") -> list[AuditEvent]:
        """Returns events, oldest first."""
        return self._transport.items(AuditEvent, self._path + "/events", _query(only) | {"limit": 1000})


def _query(only: AuditFilter) -> dict[str, Any]:
    query = fields_of(AuditFilter, only)
    query["type"] = query.pop("types", None)
    return query


class Webhooks(Resource):
    """URLs that are sent audit events."""

    def create(self, url: str, events: Sequence[str]) -> Webhook:
        """Returns it with its secret. `events` are such as net.refusal or sandbox.*."""
        return self._transport.fetch(Webhook, Request("POST", self._path, json={"url": url, "events": texts(events)}))

    def delete(self, webhook: str) -> None:
        self._transport.send(Request("DELETE", self._path + segment(webhook)))

    def list(self) -> list[Webhook]:
        return self._transport.items(Webhook, self._path)
