"""A handle on a cell."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from .._request import Request, segment
from .._wire import load
from ..errors import NotFoundError
from ..models import CellInfo, CellOutput, Result
from . import runtime
from .transport import AsyncTransport


class AsyncCell:
    """A cell, which runs on whatever becomes of this handle. Leaving a `with` block interrupts it."""

    def __init__(self, transport: AsyncTransport, sandbox_path: str, info: CellInfo) -> None:
        self.id = info.id
        self.info = info
        """The cell as it was last seen."""
        self._transport, self._path = transport, f"{sandbox_path}/code{segment(info.id)}"

    def __repr__(self) -> str:
        return f"<AsyncCell {self.id}>"

    async def __aenter__(self) -> "AsyncCell":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.finish(self._end)

    async def _end(self) -> None:
        if self.info.state != "ended":
            with suppress(NotFoundError):
                await self.interrupt()

    async def refresh(self) -> CellInfo:
        """Describes it as it is now, with its outputs so far."""
        self.info = await self._transport.fetch(CellInfo, Request("GET", self._path))
        return self.info

    async def wait(
        self,
        *,
        check: bool = False,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
    ) -> CellInfo:
        """Returns its result when it has ended. The callbacks get its outputs from the start, as they come."""
        if on_stdout or on_stderr or on_result:
            async with aclosing(self.stream()) as outputs:
                async for output in outputs:
                    if output.result:
                        await runtime.deliver(on_result, output.result)
                    else:
                        await runtime.deliver(on_stdout if output.stdout else on_stderr, output.stdout or output.stderr)
        self.info = await self._transport.fetch(CellInfo, Request("GET", self._path, query={"wait": True}))
        return self.info.check() if check else self.info

    async def stream(self) -> AsyncGenerator[CellOutput, None]:
        """Yields its outputs in order, each once. Afterwards `info` says how it ended."""
        async with aclosing(self._transport.events(self._path + "/events")) as events:
            async for event in events:
                if event.name == "stdout":
                    yield CellOutput(stdout=event.data["data"])
                elif event.name == "stderr":
                    yield CellOutput(stderr=event.data["data"])
                elif event.name == "result":
                    yield CellOutput(result=load(Result, event.data))
                elif event.name == "end":
                    self.info = load(CellInfo, event.data)

    async def interrupt(self) -> CellInfo:
        """Stops it as Ctrl-C would, and returns when it has ended."""
        self.info = await self._transport.fetch(CellInfo, Request("POST", self._path + "/interrupt", repeatable=True))
        return self.info
