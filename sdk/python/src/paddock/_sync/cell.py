# Generated from _async/cell.py by generate_sync.py. DO NOT EDIT.
"""The handle for a running cell."""

from collections.abc import Callable, Generator
from contextlib import closing, suppress

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import CellInfo, CellOutput, Result
from . import runtime
from .transport import Transport


class Cell:
    """A handle for a cell. The cell keeps running if you drop the handle. Leaving a `with` block interrupts it."""

    def __init__(self, transport: Transport, sandbox_path: str, info: CellInfo) -> None:
        self.id = info.id
        self.info = info
        """The state of the cell when it was last fetched."""
        self._transport = transport
        self._path = f"{sandbox_path}/code{segment(info.id)}"

    def __repr__(self) -> str:
        return f"<Cell {self.id}>"

    def __enter__(self) -> "Cell":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.run_cleanup(self._stop_if_running)

    def _stop_if_running(self) -> None:
        if self.info.state != "ended":
            with suppress(NotFoundError):
                self.interrupt()

    def refresh(self) -> CellInfo:
        """Fetches the cell's present state, with its outputs so far."""
        self.info = self._transport.fetch(CellInfo, Request("GET", self._path))
        return self.info

    def wait(
        self,
        *,
        check: bool = False,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
    ) -> CellInfo:
        """Waits for the cell to finish. The callbacks receive all of its outputs, from the first, as they arrive."""
        if on_stdout or on_stderr or on_result:
            with closing(self.stream()) as outputs:
                for output in outputs:
                    if output.result:
                        runtime.call_back(on_result, output.result)
                    else:
                        runtime.call_back(on_stdout if output.stdout else on_stderr, output.stdout or output.stderr)
        self.info = self._transport.fetch(CellInfo, Request("GET", self._path, query={"wait": True}))
        return self.info.check() if check else self.info

    def stream(self) -> Generator[CellOutput, None]:
        """Yields each of the cell's outputs once, in order. Afterwards `info` says how the cell ended."""
        with closing(self._transport.events(self._path + "/events")) as events:
            for event in events:
                if event.name == "stdout":
                    yield CellOutput(stdout=event.data["data"])
                elif event.name == "stderr":
                    yield CellOutput(stderr=event.data["data"])
                elif event.name == "result":
                    yield CellOutput(result=load(Result, event.data))
                elif event.name == "end":
                    self.info = load(CellInfo, event.data)

    def interrupt(self) -> CellInfo:
        """Interrupts the cell as Ctrl-C would, and returns when it has stopped."""
        self.info = self._transport.fetch(CellInfo, Request("POST", self._path + "/interrupt", repeatable=True))
        return self.info
