# Generated from _async/client.py by generate_sync.py. DO NOT EDIT.
"""The client for one Paddock server."""

from collections.abc import Sequence
from datetime import datetime

import httpx

from .._endpoint import find
from .._request import Request, string_list
from .._retry import RETRY_FOR
from ..models import Harness, Identity, SignInLink, UsageReport
from ..options import LocalPath
from .access import Keys, Teams
from .audit import Audit, Webhooks
from .batches import Batches
from .builds import Builds
from .gpus import GPULeases
from .quotas import Quotas
from .sandbox import Sandboxes
from .secrets import Secrets
from .server import Server, Storage
from .snapshots import Snapshots
from .templates import Templates
from .transport import Transport
from .turns import Turns
from .volumes import Volumes


class Client:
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
        http_client: httpx.Client | None = None,
    ) -> None:
        transport = Transport(find(url, api_key, home), retry_for, http_client)
        self._transport = transport
        self.sandboxes = Sandboxes(transport, "/v1/sandboxes")
        self.snapshots = Snapshots(transport, "/v1/snapshots")
        self.turns = Turns(transport, "/v1/turns")
        self.batches = Batches(transport, "/v1/batches")
        self.gpu_leases = GPULeases(transport, "/v1/gpu-leases")
        self.templates = Templates(transport, "/v1/templates")
        self.builds = Builds(transport, "/v1/builds")
        self.volumes = Volumes(transport, "/v1/volumes")
        self.secrets = Secrets(transport, "/v1/secrets")
        self.audit = Audit(transport, "/v1/audit")
        self.webhooks = Webhooks(transport, "/v1/webhooks")
        self.keys = Keys(transport, "/v1/keys")
        self.teams = Teams(transport, "/v1/teams")
        self.quotas = Quotas(transport, "/v1/quotas")
        self.storage = Storage(transport, "/v1/storage")
        self.server = Server(transport, "/v1/server")

    @property
    def url(self) -> str:
        """The server's URL."""
        return self._transport.endpoint.url

    @property
    def api_key(self) -> str:
        """The API key that the client is using."""
        return self._transport.endpoint.api_key

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the client's connections. Sandboxes are not affected, and a later call opens a new connection."""
        self._transport.pools.close()

    def me(self) -> Identity:
        """Returns the client's own API key and team."""
        return self._transport.fetch(Identity, Request("GET", "/v1/me"))

    def sign_in_link(self) -> SignInLink:
        """Returns a single-use URL that signs a browser in to the dashboard with this client's permissions."""
        return self._transport.fetch(SignInLink, Request("POST", "/v1/session/links", repeatable=True))

    def harnesses(self) -> list[Harness]:
        """Lists the coding agents in the catalog."""
        return self._transport.items(Harness, "/v1/harnesses")

    def usage(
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
        return self._transport.fetch(UsageReport, Request("GET", "/v1/usage", query=query))
