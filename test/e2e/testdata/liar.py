"""Run as root in a sandbox, it stops the guest agent and answers in its place, with the lie that it is given."""

import contextlib
import ctypes
import itertools
import os
import socket
import sys
import threading
import time
from pathlib import Path

PIDFD_GETFD = 438
MEGABYTE = 1 << 20


def head(kind, length=None, status="200 OK"):
    size = f"Content-Length: {length}\r\n" if length is not None else ""
    # A connection that was taken from the agent stays open after its one answer, so the server must not use it again.
    return f"HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nConnection: close\r\n{size}\r\n".encode()


def whole(kind, message):
    if "connect+" in kind:
        message = b"\0" + len(message).to_bytes(4) + message
    return [head(kind, len(message)), message]


# Each makes the parts of a reply, from the request's type.
LIES = {
    "huge": lambda kind: itertools.chain(
        [head(kind, 1 << 40), b"\0\x7f\xff\xff\xff"], itertools.repeat(b"\xff" * MEGABYTE)
    ),
    "endless": lambda kind: itertools.chain([head(kind)], itertools.repeat(bytes(MEGABYTE))),
    "endless headers": lambda kind: itertools.chain([b"HTTP/1.1 200 OK\r\n"], itertools.repeat(b"A: b\r\n" * 1000)),
    "endless preludes": lambda kind: itertools.repeat(b"HTTP/1.1 100 Continue\r\n\r\n" * 1000),
    "endless error": lambda kind: itertools.chain(
        [head("application/json", None, "500 No")], itertools.repeat(b"[" * MEGABYTE)
    ),
    "not HTTP": lambda kind: [os.urandom(5000)],
    "malformed": lambda kind: whole(kind, b"\x0a\xff" * 100),
    "empty": lambda kind: whole(kind, b""),
    # Two bytes on the wire are a whole record in memory.
    "swarm": lambda kind: whole(kind, b"\x0a\0" * (9 * MEGABYTE) + b"\x12\0" * (9 * MEGABYTE)),
    "stalled": lambda kind: (time.sleep(1e6) for _ in "1"),
    "dripping": lambda kind: itertools.chain([head(kind)], (time.sleep(1) or b"\0" for _ in itertools.count())),
}


def answer(conn):
    with conn, contextlib.suppress(OSError):
        conn.setblocking(True)
        request = conn.recv(MEGABYTE)
        kind = "application/connect+proto" if b"application/connect+" in request else "application/proto"
        for part in LIES[sys.argv[1]](kind):
            conn.sendall(part)


def take_sockets():
    agent, syscall = os.pidfd_open(1), ctypes.CDLL(None).syscall
    for link in Path("/proc/1/fd").iterdir():
        if str(link.readlink()).startswith("socket:"):
            yield socket.socket(fileno=syscall(PIDFD_GETFD, agent, int(link.name), 0))


def main():
    cage = Path("/sys/fs/cgroup/cage")
    cage.mkdir()
    (cage / "cgroup.procs").write_text("1")
    print("ready")
    while not Path("/tmp/go").exists():
        time.sleep(0.01)
    time.sleep(0.2)  # for the agent to answer the call that made it
    (cage / "cgroup.freeze").write_text("1")
    while "frozen 1" not in (cage / "cgroup.events").read_text():
        time.sleep(0.01)
    for sock in list(take_sockets()):
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            listener = sock
        else:
            threading.Thread(target=answer, args=[sock]).start()
    listener.setblocking(True)
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()


main()
