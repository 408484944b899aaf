"""A connection to one server."""

from collections.abc import Sequence
from datetime import datetime

import httpx

from .._endpoint import find
from .._request import Request, string_list
from .._retry import RETRY_FOR
from ..models import Harness, Identity, SignInLink, UsageReport
from ..options import LocalPath
from .access import AsyncKeys, AsyncTeams
from .audit import AsyncAudit, AsyncWebhooks
from .batches import AsyncBatches
from .builds import AsyncBuilds
from .gpus import AsyncGPULeases
from .quotas import AsyncQuotas
from .sandbox import AsyncSandboxes
from .secrets import AsyncSecrets
from .server import AsyncServer, AsyncStorage
from .snapshots import AsyncSnapshots
from .templates import AsyncTemplates
from .transport import AsyncTransport
from .turns import AsyncTurns
from .volumes import AsyncVolumes


class AsyncClient:
    """Calls one server, which it never starts. It is safe for concurrent use.

    `url` and `api_key` go together. They default to PADDOCK_URL and PADDOCK_API_KEY, and without those to the server
    of `home` or PADDOCK_HOME. `retry_for` is the seconds that a server may be away, and 0 turns retries off.
    `http_client` takes the place of the SDK's own, with its proxies and certificates, and stays yours to close.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        home: LocalPath | None = None,
        retry_for: float = RETRY_FOR,
        http_client: httpx.AsyncClient | None = None,
    ) -> None:
        self._transport = transport = AsyncTransport(find(url, api_key, home), retry_for, http_client)
        self.sandboxes = AsyncSandboxes(transport, "/v1/sandboxes")
        self.snapshots = AsyncSnapshots(transport, "/v1/snapshots")
        self.turns = AsyncTurns(transport, "/v1/turns")
        self.batches = AsyncBatches(transport, "/v1/batches")
        self.gpu_leases = AsyncGPULeases(transport, "/v1/gpu-leases")
        self.templates = AsyncTemplates(transport, "/v1/templates")
        self.builds = AsyncBuilds(transport, "/v1/builds")
        self.volumes = AsyncVolumes(transport, "/v1/volumes")
        self.secrets = AsyncSecrets(transport, "/v1/secrets")
        self.audit = AsyncAudit(transport, "/v1/audit")
        self.webhooks = AsyncWebhooks(transport, "/v1/webhooks")
        self.keys = AsyncKeys(transport, "/v1/keys")
        self.teams = AsyncTeams(transport, "/v1/teams")
        self.quotas = AsyncQuotas(transport, "/v1/quotas")
        self.storage = AsyncStorage(transport, "/v1/storage")
        self.server = AsyncServer(transport, "/v1/server")

    @property
    def url(self) -> str:
        return self._transport.endpoint.url

    @property
    def api_key(self) -> str:
        return self._transport.endpoint.api_key

    def __repr__(self) -> str:
        return f"<AsyncClient {self.url}>"

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes its connections. Sandboxes are left as they are, and a later call opens another."""
        await self._transport.pools.close()

    async def me(self) -> Identity:
        """Returns its own key and team."""
        return await self._transport.fetch(Identity, Request("GET", "/v1/me"))

    async def sign_in_link(self) -> SignInLink:
        """Returns a URL that signs one browser in to the dashboard, with this client's rights."""
        return await self._transport.fetch(SignInLink, Request("POST", "/v1/session/links", repeatable=True))

    async def harnesses(self) -> list[Harness]:
        """Returns the catalogue of coding agents."""
        return await self._transport.items(Harness, "/v1/harnesses")

    async def usage(
        self,
        *,
        by: Sequence[str] | None = None,
        team: str | None = None,
        key: str | None = None,
        sandbox: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> UsageReport:
        """Reports what has been used up to this moment, and its cost.

        `by` has any of team, key, sandbox, model, day and hour, and the default is sandbox. The team is the key's own,
        unless an operator names another or "*". `since` and `until` go by whole hours.
        """
        query = {
            "by": ",".join(string_list(by) or ()) or None,
            "team": team,
            "key": key,
            "sandbox": sandbox,
            "since": since,
            "until": until,
        }
        return await self._transport.fetch(UsageReport, Request("GET", "/v1/usage", query=query))
