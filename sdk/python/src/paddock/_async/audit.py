"""The audit log and its webhooks."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._fields import fields_of
from .._request import Request, segment, string_list
from .._unpack import open_download
from .._wire import load
from ..models import AuditCheckpoint, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, Webhook
from ..options import AuditFilter, LocalPath
from .resource import AsyncResource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncAudit(AsyncResource):
    """Reads the signed audit log. Calls apply to the caller's own team, unless an operator names another team."""

    async def follow(self, **filters: "Unpack[AuditFilter]") -> AsyncGenerator[AuditEvent, None]:
        """Yields matching events, including future events, until you stop iterating."""
        async with aclosing(self._transport.events(self._path + "/follow", _query(filters))) as events:
            async for event in events:
                if event.name == "event":
                    yield load(AuditEvent, event.data)

    async def export(self, local: LocalPath, *, team: str | None = None) -> Path:
        """Saves the whole log as JSON lines. `paddock audit verify` can check the file."""
        with open_download(Path(local)) as file:
            await self._transport.save(Request("GET", self._path + "/export", query={"team": team}), file)
        return Path(local)

    async def checkpoint(self, *, team: str | None = None) -> AuditCheckpoint:
        """Returns a signed checkpoint of the log as it is now."""
        return await self._transport.fetch(
            AuditCheckpoint, Request("GET", self._path + "/checkpoint", query={"team": team})
        )

    async def verify(self, *, checkpoint: str | None = None, team: str | None = None) -> AuditVerdict:
        """Asks the server to verify its whole log. If `checkpoint` is given, the log must still contain it.

        A failed verification returns a result instead of raising. If you do not trust the server, verify an export.
        """
        request = Request(
            "POST", self._path + "/verify", query={"team": team}, json={"checkpoint": checkpoint}, repeatable=True
        )
        return await self._transport.fetch(AuditVerdict, request)

    async def counts(self, *, parts: int | None = None, **filters: "Unpack[AuditFilter]") -> AuditCounts:
        """Counts events in each of `parts` time buckets (100 by default).

        The buckets span the filter's time range, or else the range of the matching events.
        """
        request = Request("GET", self._path + "/counts", query=_query(filters) | {"parts": parts})
        return await self._transport.fetch(AuditCounts, request)

    async def hosts(
        self, *, sandbox: str | None = None, since: datetime | None = None, team: str | None = None
    ) -> list[HostTraffic]:
        """Summarizes network traffic by host, with the most recently contacted host first."""
        query = {"sandbox": sandbox, "since": since, "team": team}
        return await self._transport.items(HostTraffic, self._path + "/hosts", query)

    async def list(self, **filters: "Unpack[AuditFilter]") -> list[AuditEvent]:
        """Lists matching events, oldest first."""
        return await self._transport.items(AuditEvent, self._path + "/events", _query(filters) | {"limit": 1000})


def _query(filters: AuditFilter) -> dict[str, Any]:
    query = fields_of(AuditFilter, filters)
    query["type"] = query.pop("types", None)
    return query


class AsyncWebhooks(AsyncResource):
    """Manages webhooks, which are URLs that receive audit events."""

    async def create(self, url: str, events: Sequence[str]) -> Webhook:
        """Creates a webhook, and returns it with its secret. `events` lists types such as net.refusal or sandbox.*."""
        return await self._transport.fetch(
            Webhook, Request("POST", self._path, json={"url": url, "events": string_list(events)})
        )

    async def delete(self, webhook: str) -> None:
        """Deletes the webhook with the given ID."""
        await self._transport.send(Request("DELETE", self._path + segment(webhook)))

    async def list(self) -> list[Webhook]:
        """Lists the webhooks, with the state of their deliveries."""
        return await self._transport.items(Webhook, self._path)
