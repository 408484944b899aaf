# Generated from _async/batches.py by generate_sync.py. DO NOT EDIT.
"""Batches of tasks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .._fields import create_fields, task_fields
from .._request import Request, segment
from ..models import BatchInfo, Comparison, TaskResult
from ..options import Duration, Order, SandboxOptions, Task
from .job import Job
from .resource import Resource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Batch(Job[BatchInfo, TaskResult]):
    """A batch of tasks that the server runs, each in a new sandbox. Iterating yields each result as it arrives.

    The batch keeps running if you drop this handle. Leaving a `with` block cancels the batch.
    """

    _ROUTE = "/v1/batches"
    _ENTRY = TaskResult

    def results(self) -> list[TaskResult]:
        """Lists the results so far, without waiting for more."""
        return self._transport.items(TaskResult, self._path + "/results")

    def delete(self) -> None:
        """Deletes the batch, its results and any volume that it owns. The batch must have finished."""
        self._transport.send(Request("DELETE", self._path))

    def _known_entries(self) -> int:
        return self.info.done


class Batches(Resource):
    """Manages the team's batches. A batch is identified by its ID or name; a name means the newest such batch."""

    def start(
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
    ) -> Batch:
        """Starts a batch, and returns as soon as every task has been validated.

        By default each task runs once with a timeout of an hour, and 4 tasks run at a time. The batch stops when its
        cost reaches `budget` or its tokens reach `max_tokens`.

        `volume` supplies the files that tasks refer to and receives their outputs; the default is a new volume. With
        `owns_volume`, that volume is deleted with the batch. `template` and the create options describe each task's
        sandbox and coding agent, except where the task overrides them.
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
        info = self._transport.fetch(BatchInfo, Request("POST", self._path, json=body))
        return Batch(self._transport, info)

    def get(self, batch: str) -> Batch:
        """Finds a batch by its ID or name."""
        info = self._transport.fetch(BatchInfo, Request("GET", self._path + segment(batch)))
        return Batch(self._transport, info)

    def compare(self, before: Batch | str, after: Batch | str) -> Comparison:
        """Compares the scores of two batches, task by task."""
        first, second = (segment(each.id if isinstance(each, Batch) else each) for each in (before, after))
        return self._transport.fetch(Comparison, Request("GET", f"{self._path}{first}/compare{second}"))

    def delete(self, batch: str) -> None:
        """Deletes a finished batch, its results and any volume that it owns."""
        self._transport.send(Request("DELETE", self._path + segment(batch)))

    def list(self, *, order: Order | None = None) -> list[Batch]:
        """Lists the batches, oldest first by default."""
        records = self._transport.items(BatchInfo, self._path, {"order": order})
        return [Batch(self._transport, info) for info in records]
