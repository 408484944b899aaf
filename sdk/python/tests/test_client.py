"""Finding a server, retrying calls, and parsing replies."""

import json
import pickle
import ssl
import subprocess
from contextlib import nullcontext

import pytest
from support import mock_server

import paddock
from paddock._events import EventParser
from paddock._route import Route

EMPTY = b'{"items": []}'


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        ("http://127.0.0.1:1", "", "PADDOCK_API_KEY is not set"),
        ("", "pdk_0", "PADDOCK_URL is not set"),
        ("paddock.test:8443", "pdk_0", "write it like https://"),
        ("http://127.0.0.1:1", "pdk_0\r\nEvil: 1", "characters that are not valid in an API key"),
    ],
)
def test_wrong_settings(sdk, monkeypatch, url, key, message):
    monkeypatch.setenv("PADDOCK_URL", url)
    monkeypatch.setenv("PADDOCK_API_KEY", key)
    with pytest.raises(paddock.ConfigurationError, match=message):
        sdk.Client()


def test_variables_override_the_home_and_are_trimmed(sdk, client, box, monkeypatch, tmp_path):
    client.me()
    monkeypatch.setenv("PADDOCK_HOME", str(tmp_path))
    monkeypatch.setenv("PADDOCK_URL", f" {client.url}/")
    monkeypatch.setenv("PADDOCK_API_KEY", client.api_key + "\r\n")
    assert sdk.Sandbox.connect(box.id).id == box.id


def test_a_stale_server_file_is_not_trusted(sdk, tmp_path):
    (tmp_path / "server.json").write_text('{"url": "http://127.0.0.1:1", "api_key": "pdk_0"}')
    with pytest.raises(paddock.NoServerError):
        sdk.Client(home=tmp_path)


def test_a_proxy_is_used_for_all_but_loopback(sdk, monkeypatch):
    asked = []
    with mock_server(lambda request: (asked.append(request.path), (200, EMPTY))[1]) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", ".inside.test")
        with sdk.Client() as near, sdk.Client("http://paddock.test/under", "pdk_0") as remote:
            assert near.me().key.id and asked == []
            assert remote.secrets.list() == [] and asked == ["http://paddock.test/under/v1/secrets"]
    for host in "localhost:1", "a.localhost", "[::1]:1", "127.0.0.2", "a.inside.test":
        assert Route.to(f"http://{host}").proxy is None


def test_a_certificate_must_be_trusted(sdk, monkeypatch, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with mock_server(lambda _: (200, EMPTY), tls) as url:
        with sdk.Client(url, "pdk_0") as client, pytest.raises(paddock.ConnectionFailedError, match="PADDOCK_CA_FILE"):
            client.secrets.list()
        monkeypatch.setenv("PADDOCK_CA_FILE", str(tmp_path / "cert"))
        with sdk.Client(url, "pdk_0") as client:
            assert client.secrets.list() == []


@pytest.mark.parametrize("text", ["", ".", "..", "a/../../keys", "a?force=true", "a#b", "%2e", "é \n"])
def test_a_name_is_escaped_as_one_path_segment(client, text):
    with pytest.raises(paddock.SandboxNotFoundError):
        client.sandboxes.get(text)


def test_errors_explain_invalid_arguments(sdk, client):
    with pytest.raises(TypeError, match="did you mean 'memory'"):
        sdk.Sandbox.create(memroy="1g")
    with pytest.raises(paddock.InvalidRequestError, match="512m") as raised:
        sdk.Sandbox.create(memory="lots")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.code) == (paddock.InvalidRequestError, str(raised.value), "invalid_request")
    with pytest.raises(ValueError, match="not valid Unicode") as raised:
        client.secrets.set("A", "hunter2\udcff")
    assert "hunter2" not in repr(raised.value) and raised.value.__suppress_context__


def test_only_retryable_errors_are_retried_with_one_idempotency_key(sdk):
    def problem(code):
        return json.dumps({"code": code, "detail": "cause", "hint": "step"}).encode()

    replies, keys = [(502, b"<html>"), (503, problem("unavailable")), (429, problem("host_full"))], []

    def answer(request):
        if request.path == "/healthz":
            return 200, b"ok"
        keys.append(request.headers["Idempotency-Key"])
        return replies.pop(0)

    with mock_server(answer) as url, sdk.Client(url, "pdk_0") as client:
        with pytest.raises(paddock.LimitError, match=r"^cause; step$") as raised:
            client.sandboxes.create()
        assert raised.value.retry_after == 7 and len(keys) == 3 and len(set(keys)) == 1
        for status in 200, 404:
            replies.append((status, b"Welcome to nginx"))
            with pytest.raises(paddock.APIError, match="Welcome to nginx") as raised:
                client.sandboxes.get("a")
            assert type(raised.value) is paddock.APIError


@pytest.mark.parametrize(("health", "tries"), [(200, 4), (504, 2)])
def test_proxy_timeouts_are_retried_while_the_server_is_up(sdk, monkeypatch, health, tries):
    monkeypatch.setattr("paddock._retry.LONG_ATTEMPT", 0)
    replies = [(504, b"")] * 3 + [(200, EMPTY)]
    with (
        mock_server(lambda request: (health, b"") if request.path == "/healthz" else replies.pop(0)) as url,
        sdk.Client(url, "pdk_0", retry_for=0.001) as client,
        nullcontext() if health == 200 else pytest.raises(paddock.ServerError),
    ):
        client.secrets.list()
    assert 4 - len(replies) == tries


def test_unknown_fields_and_values_from_a_newer_server_are_tolerated(sdk):
    record = {
        "id": "a",
        "state": "hibernating",
        "weather": {},
        "failure": {"new": 1},
        "created_at": "2030-01-02T03:04:05.123456789+01:00",
    }
    with mock_server(lambda _: (200, json.dumps(record).encode())) as url, sdk.Client(url, "pdk_0") as client:
        info = client.sandboxes.get("a").info
    assert (info.state, info.failure.reason, info.labels) == ("hibernating", "", {})
    assert info.created_at.isoformat() == "2030-01-02T03:04:05.123456+01:00"


def test_events_may_be_split_anywhere():
    stream = ':\n\nid: 1\r\nevent: a\r\ndata: "語\u0085"\r\n\r\nevent: b\ndata: 2\n\nevent: cut\ndata: 3\n'.encode()
    for size in range(1, len(stream)):
        parser = EventParser()
        events = [event for at in range(0, len(stream), size) for event in parser.feed(stream[at : at + size])]
        assert events == [("1", "a", "語\u0085"), ("", "b", 2)]
