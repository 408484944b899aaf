"""A kernel's side of the protocol in ../README.md."""

from __future__ import annotations

import base64
import contextlib
import importlib
import json
import os
import random
import signal
import site
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from .values import plain

REQUESTS, MESSAGES, ACKS = 3, 4, 5

_kernel = os.getpid()
_sending = threading.RLock()
_interruptible = False
_missed: list[bool] = []


def _send(message: dict[str, Any]) -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # the user may have closed or replaced it
            stream.flush()
    text = json.dumps(message, allow_nan=False, ensure_ascii=False)
    line = memoryview(text.encode(errors="replace") + b"\n")
    # An interrupt would leave half a line.
    global _interruptible
    with _sending:
        was, _interruptible = _interruptible, False
        try:
            while line:
                line = line[os.write(MESSAGES, line) :]
            if "result" in message:
                os.read(ACKS, 1)
        finally:
            _interruptible = was
    if was and _missed and threading.current_thread() is threading.main_thread():
        _missed.clear()
        raise KeyboardInterrupt


def _interrupt(*_: object) -> None:
    if _interruptible:
        raise KeyboardInterrupt
    _missed.append(True)


def show(bundle: dict[str, Any], main: bool = False) -> None:
    """Sends a result, which has a value for each media type."""
    if os.getpid() != _kernel:  # a child of multiprocessing
        print(bundle.get("text/plain", ""))
        return
    result = {
        kind: base64.b64encode(value).decode() if isinstance(value, bytes) else plain(value)
        for kind, value in bundle.items()
    }
    _send({"result": result, "main": main})


def describe(error: BaseException, lines: list[str] | None = None) -> dict[str, str]:
    """Words an exception, with a traceback that leaves out the kernel's own frames."""
    if lines is None:
        frames = error.__traceback__
        while frames and "paddock_kernel" in frames.tb_frame.f_code.co_filename:
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames)
    try:
        message = str(error)
    except Exception:
        message = "its message cannot be printed"
    return {"name": type(error).__name__, "message": message, "traceback": "".join(lines).strip("\n")}


def _prepare(request: dict[str, Any]) -> None:
    for name, value in request["env"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in request["env"]:
        time.tzset()
    if request["reseed"]:
        random.seed()
        for name, reseed in (("numpy.random", "seed"), ("torch", "seed")):
            if name in sys.modules:
                getattr(sys.modules[name], reseed)()
        if "ssl" in sys.modules:
            sys.modules["ssl"].RAND_add(os.urandom(48), 48)
    # So that a package which has just been installed is found.
    importlib.invalidate_caches()
    own = site.getusersitepackages()
    if site.ENABLE_USER_SITE and own not in sys.path and os.access(own, os.F_OK):
        site.addsitedir(own)


def serve(run: Callable[[dict[str, Any]], dict[str, str] | None]) -> None:
    """Has run carry out each request. It returns the cell's error, or raises it."""
    global _interruptible
    for descriptor in (REQUESTS, MESSAGES, ACKS):
        os.set_inheritable(descriptor, False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGINT, _interrupt)
    _send({"end": True})
    for line in os.fdopen(REQUESTS, "rb"):
        request = json.loads(line)
        _missed.clear()
        try:
            try:
                _prepare(request)
                _interruptible = True
                error = run(request)
            finally:
                _interruptible = False
        except BaseException as raised:
            error = describe(raised)
        if os.getpid() != _kernel:  # the cell has forked
            os._exit(0)
        _send({"end": True, "error": error})
