"""Runs cells in any installed Jupyter kernel, by translating between Paddock's protocol and Jupyter's."""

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

ANSI_COLOR = re.compile(r"\x1b\[[0-9;]*m")


def _run_cell(manager: Any, client: Any, code: str) -> dict[str, str] | None:
    """Runs a cell and passes on its output, until the Jupyter kernel is idle again. Returns the cell's error."""
    request_id = client.execute(code, allow_stdin=False, stop_on_error=False)
    error = None
    idle = False
    while not idle:
        try:
            message = client.get_iopub_msg(timeout=1)
            message_type = message["msg_type"]
            content = message["content"]
            # Output is passed on even if an earlier cell caused it, but an error or a status must be this cell's.
            is_for_this_cell = message["parent_header"].get("msg_id") == request_id
            if message_type == "stream":
                stream = sys.stderr if content["name"] == "stderr" else sys.stdout
                print(content["text"], end="", flush=True, file=stream)
            elif message_type in ("execute_result", "display_data", "update_display_data"):
                channel.send_result(content["data"], main=message_type == "execute_result")
            elif message_type == "error" and is_for_this_cell:
                traceback = ANSI_COLOR.sub("", "\n".join(content["traceback"]))
                error = {"name": content["ename"], "message": content["evalue"], "traceback": traceback}
            elif message_type == "status" and is_for_this_cell:
                idle = content["execution_state"] == "idle"
        except queue.Empty:
            continue
        except KeyboardInterrupt:
            manager.interrupt_kernel()

    _discard_replies(client)
    return error


def _discard_replies(client: Any) -> None:
    """Empties the shell channel. Its replies say nothing that the output has not, and would pile up."""
    with contextlib.suppress(queue.Empty):
        while True:
            client.get_shell_msg(timeout=0)


def _exit_with(process: Any) -> None:
    """Waits for the Jupyter kernel to exit, and then exits in the same way, which is how the guest agent finds out."""
    status = process.wait()
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(abs(status))


def serve() -> None:
    """Runs the Jupyter kernel whose name is the program's argument."""
    name = sys.argv[1]
    installed = KernelSpecManager().find_kernel_specs()
    if name not in installed:
        sys.exit(f"there is no Jupyter kernel of that name (installed: {', '.join(sorted(installed)) or 'none'})")

    directory = tempfile.mkdtemp(prefix=".jupyter", dir="/dev/shm")
    manager = KernelManager(kernel_name=name, connection_file=f"{directory}/connection.json")
    manager.start_kernel()
    threading.Thread(target=_exit_with, args=[manager.provisioner.process], daemon=True).start()

    client = manager.client()
    client.start_channels(hb=False)
    client.wait_for_ready()
    channel.serve(lambda request: _run_cell(manager, client, request["code"]))
