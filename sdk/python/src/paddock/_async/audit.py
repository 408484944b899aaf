"""The audit log and its webhooks."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._fields import fields_of
from .._request import Request, segment, string_list
from .._unpack import destination
from .._wire import load
from ..models import AuditCheckpoint, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, Webhook
from ..options import AuditFilter, LocalPath
from .resource import AsyncResource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncAudit(AsyncResource):
    """The signed record of what happened. The team is the key's own, unless an operator names another."""

    async def follow(self, **only: "Unpack[AuditFilter]") -> AsyncGenerator[AuditEvent, None]:
        """Yields events, those to come too, for as long as it is asked."""
        async with aclosing(self._transport.events(self._path + "/follow", _query(only))) as events:
            async for event in events:
                if event.name == "event":
                    yield load(AuditEvent, event.data)

    async def export(self, local: LocalPath, *, team: str | None = None) -> Path:
        """Saves the whole log as JSON lines, which `paddock audit verify` checks."""
        with destination(Path(local)) as file:
            await self._transport.save(Request("GET", self._path + "/export", query={"team": team}), file)
        return Path(local)

    async def checkpoint(self, *, team: str | None = None) -> AuditCheckpoint:
        """Signs the log as it is now."""
        return await self._transport.fetch(
            AuditCheckpoint, Request("GET", self._path + "/checkpoint", query={"team": team})
        )

    async def verify(self, *, checkpoint: str | None = None, team: str | None = None) -> AuditVerdict:
        """Has the server check its whole log, which must still contain an earlier `checkpoint`.

        One that fails is a result. To trust no server, verify an export.
        """
        request = Request(
            "POST", self._path + "/verify", query={"team": team}, json={"checkpoint": checkpoint}, repeatable=True
        )
        return await self._transport.fetch(AuditVerdict, request)

    async def counts(self, *, parts: int | None = None, **only: "Unpack[AuditFilter]") -> AuditCounts:
        """Divides the filter's time, or else that of its events, into `parts`, by default 100, and counts in each."""
        request = Request("GET", self._path + "/counts", query=_query(only) | {"parts": parts})
        return await self._transport.fetch(AuditCounts, request)

    async def hosts(
        self, *, sandbox: str | None = None, since: datetime | None = None, team: str | None = None
    ) -> list[HostTraffic]:
        """Sums up traffic by host, the latest first."""
        query = {"sandbox": sandbox, "since": since, "team": team}
        return await self._transport.items(HostTraffic, self._path + "/hosts", query)

    async def list(self, **only: "Unpack[AuditFilter]") -> list[AuditEvent]:
        """Returns events, oldest first."""
        return await self._transport.items(AuditEvent, self._path + "/events", _query(only) | {"limit": 1000})


def _query(only: AuditFilter) -> dict[str, Any]:
    query = fields_of(AuditFilter, only)
    query["type"] = query.pop("types", None)
    return query


class AsyncWebhooks(AsyncResource):
    """URLs that are sent audit events."""

    async def create(self, url: str, events: Sequence[str]) -> Webhook:
        """Returns it with its secret. `events` are such as net.refusal or sandbox.*."""
        return await self._transport.fetch(
            Webhook, Request("POST", self._path, json={"url": url, "events": string_list(events)})
        )

    async def delete(self, webhook: str) -> None:
        await self._transport.send(Request("DELETE", self._path + segment(webhook)))

    async def list(self) -> list[Webhook]:
        return await self._transport.items(Webhook, self._path)
