# Generated from _async/gpus.py by generate_sync.py. DO NOT EDIT.
"""Leases of GPUs."""

import codecs
from collections.abc import Callable
from contextlib import closing

from .._request import Request, segment
from ..models import GPULeaseInfo, LeaseOutput
from . import runtime
from .job import Job
from .resource import Resource


class GPULease(Job[GPULeaseInfo, LeaseOutput]):
    """The use of a GPU by one command. A loop over it yields the command's output from the start.

    It runs on whatever becomes of this handle. Leaving a `with` block cancels it.
    """

    _ROUTE = "/v1/gpu-leases"
    _ENTRY = LeaseOutput

    def wait(
        self, *, on_stdout: Callable[[str], object] | None = None, on_stderr: Callable[[str], object] | None = None
    ) -> GPULeaseInfo:
        """Returns its record when it has ended. The callbacks get its text from the start, as it comes."""
        if on_stdout or on_stderr:
            callbacks = {"stdout": on_stdout, "stderr": on_stderr}
            decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in callbacks}
            with closing(self.events()) as outputs:
                for output in outputs:
                    if text := decoders[output.stream].decode(output.data):
                        runtime.deliver(callbacks[output.stream], text)
            for name, decoder in decoders.items():
                if rest := decoder.decode(b"", True):
                    runtime.deliver(callbacks[name], rest)
        return super().wait()

    def _logged(self) -> int:
        return self.info.events


class GPULeases(Resource):
    """The team's leases. `box.lease_gpu` asks for one."""

    def get(self, lease: str) -> GPULease:
        info = self._transport.fetch(GPULeaseInfo, Request("GET", self._path + segment(lease)))
        return GPULease(self._transport, info)

    def list(self) -> list[GPULease]:
        """Returns them oldest first."""
        return [GPULease(self._transport, info) for info in self._transport.items(GPULeaseInfo, self._path)]
