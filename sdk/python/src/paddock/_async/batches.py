"""Batches of tasks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._fields import create_fields, task_fields
from .._request import Request, segment
from ..models import BatchInfo, Comparison, TaskResult
from ..options import Duration, Order, SandboxOptions, Task
from . import runtime
from .job import AsyncJob
from .resource import AsyncResource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncBatch(AsyncJob[BatchInfo, TaskResult]):
    """Tasks that run in the server, each in a new sandbox. A loop over it yields every result, as they come.

    It runs on whatever becomes of this handle. Leaving a `with` block cancels it.
    """

    _ROUTE = "/v1/batches"
    _ENTRY = TaskResult

    async def results(self) -> list[TaskResult]:
        """Returns the results so far."""
        return await self._transport.items(TaskResult, self._path + "/results")

    async def delete(self) -> None:
        """Deletes it once it has ended, with its results and its own volume."""
        await self._transport.send(Request("DELETE", self._path))

    def _logged(self) -> int:
        return self.info.done


class AsyncBatches(AsyncResource):
    """The team's batches, each named by its ID or name. A name is that of the newest that has it."""

    @runtime.opening
    async def start(
        self,
        tasks: Iterable[Task],
        *,
        name: str | None = None,
        concurrency: int | None = None,
        repeat: int | None = None,
        timeout: Duration | None = None,
        budget: float | None = None,
        max_tokens: int | None = None,
        volume: str | None = None,
        owns_volume: bool = False,
        template: str | None = None,
        **options: "Unpack[SandboxOptions]",
    ) -> AsyncBatch:
        """Returns once every task is known to be well formed. By default each runs once, 4 at a time, for an hour.

        It stops at the cost `budget`, or at `max_tokens`. `volume` has the files that tasks name and gets their
        outputs, in place of a new one, and with `owns_volume` it is deleted with the batch. `template` and the options
        of a create describe each task's sandbox and agent, where the task does not.
        """
        body = {
            "tasks": [task_fields(task) for task in tasks],
            "sandbox": create_fields(template, options),
            "name": name,
            "concurrency": concurrency,
            "repeat": repeat,
            "timeout": timeout,
            "budget": budget,
            "max_tokens": max_tokens,
            "volume": volume,
            "owns_volume": owns_volume,
        }
        info = await self._transport.fetch(BatchInfo, Request("POST", self._path, json=body))
        return AsyncBatch(self._transport, info)

    async def get(self, batch: str) -> AsyncBatch:
        info = await self._transport.fetch(BatchInfo, Request("GET", self._path + segment(batch)))
        return AsyncBatch(self._transport, info)

    async def compare(self, before: AsyncBatch | str, after: AsyncBatch | str) -> Comparison:
        """Compares the scores of two, task by task."""
        first, second = (segment(each.id if isinstance(each, AsyncBatch) else each) for each in (before, after))
        return await self._transport.fetch(Comparison, Request("GET", f"{self._path}{first}/compare{second}"))

    async def delete(self, batch: str) -> None:
        """Deletes one that has ended, with its results and its own volume."""
        await self._transport.send(Request("DELETE", self._path + segment(batch)))

    async def list(self, *, order: Order | None = None) -> list[AsyncBatch]:
        """Returns them, by default oldest first."""
        records = await self._transport.items(BatchInfo, self._path, {"order": order})
        return [AsyncBatch(self._transport, info) for info in records]
