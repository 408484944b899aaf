# Generated from _async/client.py by generate_sync.py. DO NOT EDIT.
"""A connection to one server."""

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
        http_client: httpx.Client | None = None,
    ) -> None:
        self._transport = transport = Transport(find(url, api_key, home), retry_for, http_client)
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
        return self._transport.endpoint.url

    @property
    def api_key(self) -> str:
        return self._transport.endpoint.api_key

    def __repr__(self) -> str:
        return f"<Client {self.url}>"

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. Sandboxes are left as they are, and a later call opens another."""
        self._transport.pools.close()

    def me(self) -> Identity:
        """Returns its own key and team."""
        return self._transport.fetch(Identity, Request("GET", "/v1/me"))

    def sign_in_link(self) -> SignInLink:
        """Returns a URL that signs one browser in to the dashboard, with this client's rights."""
        return self._transport.fetch(SignInLink, Request("POST", "/v1/session/links", repeatable=True))

    def harnesses(self) -> list[Harness]:
        """Returns the catalogue of coding agents."""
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
        return self._transport.fetch(UsageReport, Request("GET", "/v1/usage", query=query))
