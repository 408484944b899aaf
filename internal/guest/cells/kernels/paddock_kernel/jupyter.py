"""Runs cells in any installed Jupyter kernel."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import sys
import tempfile
import threading
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from . import channel

COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def _run(manager: Any, client: Any, code: str) -> dict[str, str] | None:
    sent, error, idle = client.execute(code, allow_stdin=False, stop_on_error=False), None, False
    while not idle:
        try:
            message = client.get_iopub_msg(timeout=1)
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                print(content["text"], end="", flush=True, file=sys.stderr if content["name"] == "stderr" else None)
            elif kind in ("execute_result", "display_data", "update_display_data"):
                channel.show(content["data"], main=kind == "execute_result")
            elif message["parent_header"].get("msg_id") != sent:
                continue
            elif kind == "error":
                lines = COLOURS.sub("", "\n".join(content["traceback"]))
                error = {"name": content["ename"], "message": content["evalue"], "traceback": lines}
            elif kind == "status":
                idle = content["execution_state"] == "idle"
        except queue.Empty:
            continue
        except KeyboardInterrupt:
            manager.interrupt_kernel()
    with contextlib.suppress(queue.Empty):
        while True:  # replies say nothing new, and would pile up
            client.get_shell_msg(timeout=0)
    return error


def _follow(process: Any) -> None:
    """Dies as the kernel does, which is how the agent learns of that."""
    status = process.wait()
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(abs(status))


def serve() -> None:
    name, installed = sys.argv[1], KernelSpecManager().find_kernel_specs()
    if name not in installed:
        sys.exit(f"there is no Jupyter kernel of that name, but there is: {', '.join(sorted(installed)) or 'none'}")
    folder = tempfile.mkdtemp(prefix=".jupyter", dir="/dev/shm")
    manager = KernelManager(kernel_name=name, connection_file=f"{folder}/connection.json")
    manager.start_kernel()
    threading.Thread(target=_follow, args=[manager.provisioner.process], daemon=True).start()
    client = manager.client()
    client.start_channels(hb=False)
    client.wait_for_ready()
    channel.serve(lambda request: _run(manager, client, request["code"]))
