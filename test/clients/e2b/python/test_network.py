import e2b
import pytest
from conftest import header_at, serve, sh, visit


def test_rules(sdk, box):
    assert header_at(box, "a.test") == "own"
    box.update_network({"allow_out": ["*.b.test"], "deny_out": [e2b.ALL_TRAFFIC]})
    assert [header_at(box, host) for host in ("a.test", "x.b.test")] == [None, "own"]
    assert box.get_info().network["allow_out"] == ["*.b.test"]
    box.update_network({})
    assert header_at(box, "a.test") == "own"

    closed = sdk.Sandbox.create(allow_internet_access=False)
    with pytest.raises(e2b.CommandExitException):
        sh(closed, "curl https://a.test")


def test_headers_carry_secrets_that_the_sandbox_never_has(sdk, name):
    secret = sdk.Secret.create(name, "first-value", metadata={"for": "test"})
    assert [(s.name, s.metadata) for s in sdk.Secret.list().next_items()] == [(name, {"for": "test"})]
    rules = {"a.test": [{"transform": {"headers": {"X-Test": f"Bearer {e2b.Secret.fill(name)}"}}}]}
    box = sdk.Sandbox.create(network={"rules": rules})
    assert [header_at(box, host) for host in ("a.test", "b.test")] == ["Bearer first-value", "own"]
    assert box.get_info().network["rules"] == rules

    assert sdk.Secret.update(name, "second-value").version == secret.version + 1
    assert header_at(box, "a.test") == "Bearer second-value"
    assert (sdk.Secret.destroy(name), sdk.Secret.exists(name)) == (True, False)
    assert header_at(box, "a.test") == "own"


def test_ports(sdk, box):
    assert "port is not open" in visit(box, 8000).json()["message"]
    serve(box)
    assert visit(box, 8000).text == box.get_host(8000)
    box.kill()
    assert "was not found" in visit(box, 8000).json()["message"]

    private = sdk.Sandbox.create(network={"allow_public_traffic": False, "mask_request_host": "inner:${PORT}"})
    serve(private)
    assert visit(private, 8000).status_code == 403
    assert visit(private, 8000, **{"E2B-Traffic-Access-Token": private.traffic_access_token}).text == "inner:8000"
