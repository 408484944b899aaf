"""Test helpers: control of the server's process, a relay that breaks connections, and mock servers."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

PROGRAM = Path(__file__).resolve().parents[3] / "bin" / "paddock"


def until(condition):
    """Polls until the condition is true. The deadline exists only to turn a hang into a failure."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


def cli(*args):
    return subprocess.run([PROGRAM, *args], check=True, capture_output=True, text=True).stdout


def server_pid():
    with open(Path(os.environ["PADDOCK_HOME"], "server.json")) as file:
        lock = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 0, 1, 0))
    kind, *_, pid = struct.unpack("hhqqi4x", lock)
    return None if kind == fcntl.F_UNLCK else pid


def kill_server():
    os.kill(server_pid(), signal.SIGKILL)
    until(lambda: server_pid() is None)


class Relay:
    """Forwards connections to a server, and can be told to cut replies short."""

    def __init__(self, target):
        self._target = urlsplit(target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._plan, self.cuts = (b"", 0, 0, None), 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, request, *, after, times=1, then=None):
        """Cuts off, `after` so many bytes, the replies to the next requests whose first line contains `request`."""
        self._plan, self.cuts = (request.encode(), after, times, then), 0

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with client, socket.create_connection((self._target.hostname, self._target.port)) as server:
            for side in client, server:
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            allowed = []
            requests = threading.Thread(target=self._requests, args=(client, server, allowed), daemon=True)
            requests.start()
            with suppress(OSError):
                self._replies(client, server, allowed)
            for side in client, server:
                with suppress(OSError):
                    side.shutdown(socket.SHUT_RDWR)
            requests.join()

    def _requests(self, client, server, allowed):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                request, after, times, _ = self._plan
                if (line := data.partition(b"\r\n")[0]).endswith(b" HTTP/1.1"):
                    allowed[:] = [after] if request in line and self.cuts < times else []
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _replies(self, client, server, allowed):
        while data := server.recv(1 << 16):
            if allowed and len(data) > allowed[0]:
                self.cuts += 1
                if then := self._plan[3]:
                    then()
                client.sendall(data[: allowed[0]])
                return
            if allowed:
                allowed[0] -= len(data)
            client.sendall(data)


@contextmanager
def mock_server(answer, tls=None):
    """Serves replies on loopback that a real server cannot be made to send. `answer` returns a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
