"""GPU leases."""

import codecs
from collections.abc import Callable
from contextlib import aclosing

from .._request import Request, segment
from ..models import GPULeaseInfo, LeaseOutput
from . import runtime
from .job import AsyncJob
from .resource import AsyncResource


class AsyncGPULease(AsyncJob[GPULeaseInfo, LeaseOutput]):
    """A handle for one command's use of a GPU. Iterating yields the command's output from the start.

    The lease continues if you drop this handle. Leaving a `with` block cancels the lease.
    """

    _ROUTE = "/v1/gpu-leases"
    _ENTRY = LeaseOutput

    async def wait(
        self, *, on_stdout: Callable[[str], object] | None = None, on_stderr: Callable[[str], object] | None = None
    ) -> GPULeaseInfo:
        """Waits for the lease to finish. The callbacks receive all of the command's text, as it arrives."""
        if on_stdout or on_stderr:
            callbacks = {"stdout": on_stdout, "stderr": on_stderr}
            decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in callbacks}
            async with aclosing(self.events()) as outputs:
                async for output in outputs:
                    if text := decoders[output.stream].decode(output.data):
                        await runtime.call_back(callbacks[output.stream], text)
            for name, decoder in decoders.items():
                if rest := decoder.decode(b"", True):
                    await runtime.call_back(callbacks[name], rest)
        return await super().wait()

    def _known_entries(self) -> int:
        return self.info.events


class AsyncGPULeases(AsyncResource):
    """Finds the team's GPU leases. To request a lease, use `box.lease_gpu`."""

    async def get(self, lease: str) -> AsyncGPULease:
        """Returns a handle for the lease with the given ID."""
        info = await self._transport.fetch(GPULeaseInfo, Request("GET", self._path + segment(lease)))
        return AsyncGPULease(self._transport, info)

    async def list(self) -> list[AsyncGPULease]:
        """Lists the leases, oldest first."""
        return [AsyncGPULease(self._transport, info) for info in await self._transport.items(GPULeaseInfo, self._path)]
