"""The client for one Paddock server."""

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
    """A client for one Paddock server. It never starts a server, and it is safe for concurrent use.

    Give `url` and `api_key` together. They default to PADDOCK_URL and PADDOCK_API_KEY, or else to the server that is
    running in `home` or PADDOCK_HOME.

    `retry_for` is how many seconds to keep retrying an unreachable server; 0 turns retries off. `http_client` replaces
    the SDK's own HTTP client, including its proxy and certificate settings, and you must close it yourself.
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
        transport = AsyncTransport(find(url, api_key, home), retry_for, http_client)
        self._transport = transport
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
        """The server's URL."""
        return self._transport.endpoint.url

    @property
    def api_key(self) -> str:
        """The API key that the client is using."""
        return self._transport.endpoint.api_key

    def __repr__(self) -> str:
        return f"<AsyncClient {self.url}>"

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the client's connections. Sandboxes are not affected, and a later call opens a new connection."""
        await self._transport.pools.close()

    async def me(self) -> Identity:
        """Returns the client's own API key and team."""
        return await self._transport.fetch(Identity, Request("GET", "/v1/me"))

    async def sign_in_link(self) -> SignInLink:
        """Returns a single-use URL that signs a browser in to the dashboard with this client's permissions."""
        return await self._transport.fetch(SignInLink, Request("POST", "/v1/session/links", repeatable=True))

    async def harnesses(self) -> list[Harness]:
        """Lists the coding agents in the catalog."""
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
        """Reports the usage so far, and its cost.

        `by` groups the report by any of team, key, sandbox, model, day and hour; the default is sandbox. The report
        covers the caller's own team, unless an operator names another team or "*". `since` and `until` are rounded to
        whole hours.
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
