"""The Python kernel: IPython's shell where that is installed, and else a plain one."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.util
import inspect
import io
import linecache
import os
import sys
import types
from typing import Any

from . import channel
from .charts import CHART, charts_of
from .values import TABLE, table_of

MAX_ITEMS = 10_000
REPRESENTATIONS = {
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "json": "application/json",
}


def _is_small(value: Any) -> bool:
    pending, room = [value], MAX_ITEMS
    while pending and room >= 0:
        item = pending.pop()
        if type(item) in (dict, list, tuple):
            room -= len(item)
            if room >= 0:
                pending.extend(item.values() if type(item) is dict else item)
    return room >= 0


def data_of(value: Any) -> dict[str, Any]:
    """Gives the forms of a value that are for programs to read."""
    data = {}
    for kind, read in ((TABLE, table_of), (CHART, charts_of)):
        with contextlib.suppress(Exception):  # the value's other forms are still worth having
            data[kind] = read(value)
    if type(value) in (dict, list) and _is_small(value):
        data["application/json"] = value
    return {kind: form for kind, form in data.items() if form is not None}


class PlainShell:
    """Has the last expression as the value, top-level await, display and figures, but no magics."""

    def __init__(self) -> None:
        self.module = sys.modules["__main__"] = types.ModuleType("__main__")
        self.count = 0
        self.loop: Any = None
        vars(builtins)["display"] = self.display
        os.environ.setdefault("MPLBACKEND", "agg")

    def display(self, *values: Any, main: bool = False) -> None:
        for value in values:
            bundle: dict[str, Any] = {"text/plain": repr(value), **data_of(value)}
            for name, kind in REPRESENTATIONS.items():
                with contextlib.suppress(Exception):
                    form = getattr(value, f"_repr_{name}_")()
                    if form is not None:
                        bundle[kind] = form[0] if isinstance(form, tuple) else form
            if CHART in bundle:
                value.savefig(png := io.BytesIO(), format="png", bbox_inches="tight")
                bundle["image/png"] = png.getvalue()
                sys.modules["matplotlib.pyplot"].close(value)
            channel.show(bundle, main)

    def evaluate(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> Any:
        code = compile(tree, name, mode, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(code, vars(self.module))
        if code.co_flags & inspect.CO_COROUTINE:
            self.loop = self.loop or importlib.import_module("asyncio").new_event_loop()
            return self.loop.run_until_complete(value)
        return value

    def run(self, request: dict[str, Any]) -> None:
        self.count += 1
        code, name = request["code"], f"<cell {self.count}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree: Any = compile(code, name, "exec", flags=ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        self.evaluate(tree, name, "exec")
        value = self.evaluate(ast.Expression(last.value), name, "eval") if last else None
        if value is not None:
            self.display(value, main=True)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            self.display(*map(pyplot.figure, pyplot.get_fignums()))


def serve() -> None:
    path = sys.path.pop(0)
    if importlib.util.find_spec("IPython"):
        from .ipython import start

        run = start(data_of)
    else:
        run = PlainShell().run
    sys.path.insert(0, path)
    channel.serve(run)
