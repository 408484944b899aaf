"""The audit log and its webhooks."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._fields import fields_of
from .._request import Request, segment, texts
from .._unpack import destination
from .._wire import load
from ..models import AuditCheckpoint, AuditEvent, Webhook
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
            Webhook, Request("POST", self._path, json={"url": url, "events": texts(events)})
        )

    async def delete(self, webhook: str) -> None:
        await self._transport.send(Request("DELETE", self._path + segment(webhook)))

    async def list(self) -> list[Webhook]:
        return await self._transport.items(Webhook, self._path)
