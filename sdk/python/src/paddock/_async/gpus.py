"""Leases of GPUs."""

import codecs
from collections.abc import Callable
from contextlib import aclosing

from .._request import Request, segment
from ..models import GPULeaseInfo, LeaseOutput
from . import runtime
from .job import AsyncJob
from .resource import AsyncResource


class AsyncGPULease(AsyncJob[GPULeaseInfo, LeaseOutput]):
    """The use of a GPU by one command. A loop over it yields the command's output from the start.

    It runs on whatever becomes of this handle. Leaving a `with` block cancels it.
    """

    _ROUTE = "/v1/gpu-leases"
    _ENTRY = LeaseOutput

    async def wait(
        self, *, on_stdout: Callable[[str], object] | None = None, on_stderr: Callable[[str], object] | None = None
    ) -> GPULeaseInfo:
        """Returns its record when it has ended. The callbacks get its text from the start, as it comes."""
        if on_stdout or on_stderr:
            callbacks = {"stdout": on_stdout, "stderr": on_stderr}
            decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in callbacks}
            async with aclosing(self.events()) as outputs:
                async for output in outputs:
                    if text := decoders[output.stream].decode(output.data):
                        await runtime.deliver(callbacks[output.stream], text)
            for name, decoder in decoders.items():
                if rest := decoder.decode(b"", True):
                    await runtime.deliver(callbacks[name], rest)
        return await super().wait()

    def _logged(self) -> int:
        return self.info.events


class AsyncGPULeases(AsyncResource):
    """The team's leases. `box.lease_gpu` asks for one."""

    async def get(self, lease: str) -> AsyncGPULease:
        info = await self._transport.fetch(GPULeaseInfo, Request("GET", self._path + segment(lease)))
        return AsyncGPULease(self._transport, info)

    async def list(self) -> list[AsyncGPULease]:
        """Returns them oldest first."""
        return [AsyncGPULease(self._transport, info) for info in await self._transport.items(GPULeaseInfo, self._path)]
