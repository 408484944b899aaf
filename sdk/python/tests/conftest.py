"""The tests need a home of their own, whose server they kill. `make test-clients` gives them one."""

import os
import secrets

import httpx
import pytest
from blocking import AsyncSDK
from world import Relay, cli

import paddock


def pytest_collection_modifyitems(items):
    # It looks at what all the others have sent.
    items.sort(key=lambda item: item.path.name == "test_surface.py")


@pytest.fixture(scope="session", autouse=True)
def server():
    if "paddock-" not in os.environ.get("PADDOCK_HOME", "") or "PADDOCK_URL" in os.environ:
        pytest.exit("these tests kill their server; run them under scripts/with-server.sh", 2)
    # As in test/clients/python, which starts the server first.
    os.environ.update(PADDOCK_GPU="stand-in-0", PADDOCK_PRICE="cpu=1/h")
    cli("env")


@pytest.fixture(scope="session", autouse=True)
def sent():
    """The method and path of each request that either client has built."""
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
    """Shared, so a test keeps to names of its own."""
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
    client.me()  # the server may have moved
    relay = Relay(client.url)
    yield relay
    relay.close()


@pytest.fixture
def far(sdk, client, relay, box):
    """The shared sandbox, through the relay."""
    with sdk.Client(relay.url, client.api_key) as through:
        yield through.sandboxes.get(box.id)
