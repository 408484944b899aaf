"""Shared fixtures. The tests kill their server, so they need a Paddock home of their own. `make test-clients` makes
one.
"""

import os
import secrets

import httpx
import pytest
from blocking import AsyncSDK
from support import Relay, cli

import paddock


def pytest_collection_modifyitems(items):
    # test_surface.py runs last, because it inspects the requests that all of the other tests sent.
    items.sort(key=lambda item: item.path.name == "test_surface.py")


@pytest.fixture(scope="session", autouse=True)
def server():
    if "paddock-" not in os.environ.get("PADDOCK_HOME", "") or "PADDOCK_URL" in os.environ:
        pytest.exit("these tests kill their server; run them under scripts/with-server.sh", 2)
    # These settings match those of test/clients/python, which starts the server before pytest runs.
    os.environ.update(PADDOCK_GPU="stand-in-0", PADDOCK_PRICE="cpu=1/h")
    cli("env")


@pytest.fixture(scope="session", autouse=True)
def sent():
    """Records the method and path of every request that either client builds."""
    requests = {httpx.Client: set(), httpx.AsyncClient: set()}

    def recording(kind):
        build = kind.build_request

        def build_request(*args, **kwargs):
            request = build(*args, **kwargs)
            if request.headers["User-Agent"].startswith("paddock-python/"):
                requests[kind].add(f"{request.method} {request.url.raw_path.decode().partition('?')[0]}")
            return request

        return build_request

    with pytest.MonkeyPatch.context() as patch:
        for kind in requests:
            patch.setattr(kind, "build_request", recording(kind))
        yield requests


@pytest.fixture(scope="session", params=["sync", "async"])
def sdk(request):
    return paddock if request.param == "sync" else AsyncSDK


@pytest.fixture(scope="session")
def client(sdk):
    with sdk.Client() as client:
        yield client


@pytest.fixture(scope="session")
def box(sdk):
    """A sandbox that all tests share, so each test must use unique file and context names."""
    with sdk.Sandbox.create("code") as box:
        yield box


@pytest.fixture
def fresh(sdk):
    with sdk.Sandbox.create() as box:
        yield box


@pytest.fixture
def name():
    return "t-" + secrets.token_hex(4)


@pytest.fixture
def relay(client):
    client.me()  # refreshes client.url, in case the server has restarted on another port
    relay = Relay(client.url)
    yield relay
    relay.close()


@pytest.fixture
def relayed_box(sdk, client, relay, box):
    """The shared sandbox, reached through the relay."""
    with sdk.Client(relay.url, client.api_key) as through:
        yield through.sandboxes.get(box.id)
