"""Fixtures that run each test against both the blocking client and the asynchronous client."""

import asyncio
import inspect
import os
import threading
import time
import uuid
from types import SimpleNamespace

import e2b
import e2b_code_interpreter
import httpx
import pytest

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


class Awaited:
    """Wraps an object of the asynchronous client so that its methods block."""

    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return awaited(getattr(self.inner, name))

    def __call__(self, *args, **kwargs):
        async def call():
            result = self.inner(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        return awaited(asyncio.run_coroutine_threadsafe(call(), loop).result())


def awaited(value):
    if isinstance(value, list):
        return [awaited(item) for item in value]
    return Awaited(value) if inspect.isroutine(value) or "async" in type(value).__module__ else value


@pytest.fixture(params=["sync", "async"])
def sdk(request):
    is_async = request.param == "async"

    def pick(module, name):
        return Awaited(getattr(module, "Async" + name)) if is_async else getattr(module, name)

    found = {name: pick(e2b, name) for name in ("Sandbox", "Secret", "Template", "Volume")}
    yield SimpleNamespace(**found, Interpreter=pick(e2b_code_interpreter, "Sandbox"), is_async=is_async)
    for left in e2b.Sandbox.list().next_items():
        e2b.Sandbox.kill(left.sandbox_id)


@pytest.fixture
def box(sdk):
    return sdk.Sandbox.create()


@pytest.fixture
def name():
    return "n" + uuid.uuid4().hex[:12]


def until(condition):
    """Polls until the condition holds. The deadline only turns a hang into an error."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def sh(box, script, **options):
    return box.commands.run(script, **options).stdout.strip()


def visit(box, port, path="/", **headers):
    """Requests a get_host URL from the server, as if wildcard DNS pointed there."""
    return httpx.get(os.environ["E2B_API_URL"] + path, headers={"Host": box.get_host(port), **headers}, timeout=120)


def header_at(box, host):
    """Returns the X-Test header that the host receives, or None if the host cannot be reached."""
    reply = sh(box, f"curl -sf -H 'X-Test: own' https://{host} || echo -")
    return None if reply == "-" else reply[::-1]


HOST_SERVER = """
import http.server, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.headers["Host"].encode())
server = http.server.HTTPServer(("", 8000), Handler)
if sys.argv[1:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1])
    server.socket = context.wrap_socket(server.socket, server_side=True)
open("listening", "w")
server.serve_forever()
"""


def serve(box, certificate=""):
    """Starts a server on port 8000 that answers with the Host header it receives."""
    box.files.write("server.py", HOST_SERVER)
    box.commands.run(f"python3 server.py {certificate}", background=True, timeout=0).disconnect()
    until(lambda: box.files.exists("listening"))
