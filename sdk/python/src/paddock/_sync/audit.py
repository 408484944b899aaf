# Generated from _async/audit.py by generate_sync.py. DO NOT EDIT.
"""The audit log and its webhooks."""

from collections.abc import Generator, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._fields import fields_of
from .._request import Request, segment, string_list
from .._unpack import destination
from .._wire import load
from ..models import AuditCheckpoint, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, Webhook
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

    def verify(self, *, checkpoint: str | None = None, team: str | None = None) -> AuditVerdict:
        """Has the server check its whole log, which must still contain an earlier `checkpoint`.

        One that fails is a result. To trust no server, verify an export.
        """
        request = Request(
            "POST", self._path + "/verify", query={"team": team}, json={"checkpoint": checkpoint}, repeatable=True
        )
        return self._transport.fetch(AuditVerdict, request)

    def counts(self, *, parts: int | None = None, **only: "Unpack[AuditFilter]") -> AuditCounts:
        """Divides the filter's time, or else that of its events, into `parts`, by default 100, and counts in each."""
        request = Request("GET", self._path + "/counts", query=_query(only) | {"parts": parts})
        return self._transport.fetch(AuditCounts, request)

    def hosts(
        self, *, sandbox: str | None = None, since: datetime | None = None, team: str | None = None
    ) -> list[HostTraffic]:
        """Sums up traffic by host, the latest first."""
        query = {"sandbox": sandbox, "since": since, "team": team}
        return self._transport.items(HostTraffic, self._path + "/hosts", query)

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
        return self._transport.fetch(
            Webhook, Request("POST", self._path, json={"url": url, "events": string_list(events)})
        )

    def delete(self, webhook: str) -> None:
        self._transport.send(Request("DELETE", self._path + segment(webhook)))

    def list(self) -> list[Webhook]:
        return self._transport.items(Webhook, self._path)
