"""Runs cells in ipykernel's shell. Its messages go down a pipe: ZeroMQ's threads would cost each cell milliseconds."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
import tempfile
import types
from collections.abc import Callable
from typing import Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets import Type
from traitlets.config import Config

from . import channel
from .charts import CHART

try:
    from ipykernel.zmqshell import ZMQInteractiveShell as Base
except ImportError:
    Base = InteractiveShell

COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class Hook(DisplayHook):  # type: ignore[misc]
    """Sends the value of a cell."""

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: Any = None) -> None:
        channel.show(format_dict, main=True)

    def update_user_ns(self, result: Any) -> None:
        super().update_user_ns(result)
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot and isinstance(result, pyplot.Figure):  # or the end of the cell would show it again
            pyplot.close(result)

    def finish_displayhook(self) -> None:
        self._is_active = False


class Publisher(DisplayPublisher):  # type: ignore[misc]
    """Sends what a cell displays."""

    def publish(self, data: dict[str, Any], *_: Any, **__: Any) -> None:
        if data:
            channel.show(data)

    def clear_output(self, wait: bool = False) -> None:
        pass


class ZMQInteractiveShell(Base):  # type: ignore[misc]
    """Has this name since libraries look for it, to learn that rich output is wanted."""

    displayhook_class = Type(Hook)
    display_pub_class = Type(Publisher)
    lines: list[str] | None = None

    def _showtraceback(self, etype: Any, evalue: Any, stb: list[str]) -> None:
        self.lines = [COLOURS.sub("", line).rstrip("\n") + "\n" for line in stb]

    def show_usage_error(self, exc: BaseException) -> None:
        self.lines = [f"UsageError: {exc}"]

    def init_environment(self) -> None:
        pass  # ipykernel's would have commands print colours

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def ask_exit(self) -> None:
        raise SystemExit

    def system(self, cmd: str) -> None:
        self.system_raw(cmd)  # the agent reads its output, so it needs no terminal


def start(data_of: Callable[[Any], dict[str, Any]]) -> Callable[[dict[str, Any]], dict[str, str] | None]:
    """Returns what runs a cell."""
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.cache_size = 10
    config.InteractiveShell.xmode = "Plain"
    config.InteractiveShell.display_page = True
    if importlib.util.find_spec("matplotlib_inline"):
        os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    # Not in the home, where it would count among the sandbox's changes.
    shell = ZMQInteractiveShell.instance(config=config, ipython_dir=tempfile.mkdtemp(prefix=".ipython", dir="/dev/shm"))
    shell.kernel = types.SimpleNamespace(shell=shell)
    formats = shell.display_formatter.format

    def format_with_data(value: Any, *args: Any, **options: Any) -> tuple[dict[str, Any], Any]:
        bundle, metadata = formats(value, *args, **options)
        data = data_of(value) if bundle else {}
        if CHART in data and "image/png" not in bundle:  # one that was made without pyplot
            bundle["image/png"] = sys.modules["IPython.core.pylabtools"].print_figure(value)
        return {**data, **bundle}, metadata

    importlib.import_module("IPython.core.pylabtools")
    shell.display_formatter.format = format_with_data

    def run(request: dict[str, Any]) -> dict[str, str] | None:
        shell.lines = None
        result = shell.run_cell(request["code"], store_history=not request["warm"])
        if request["warm"]:
            shell.reset(new_session=False)
        error = result.error_before_exec or result.error_in_exec
        return None if error is None else channel.describe(error, shell.lines)

    return run
