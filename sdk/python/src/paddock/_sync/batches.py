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
    """Tasks that run in the server, each in a new sandbox. A loop over it yields every result, as they come.

    It runs on whatever becomes of this handle. Leaving a `with` block cancels it.
    """

    _ROUTE = "/v1/batches"
    _ENTRY = TaskResult

    def results(self) -> list[TaskResult]:
        """Returns the results so far."""
        return self._transport.items(TaskResult, self._path + "/results")

    def delete(self) -> None:
        """Deletes it once it has ended, with its results and its own volume."""
        self._transport.send(Request("DELETE", self._path))

    def _logged(self) -> int:
        return self.info.done


class Batches(Resource):
    """The team's batches, each named by its ID or name. A name is that of the newest that has it."""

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
        info = self._transport.fetch(BatchInfo, Request("POST", self._path, json=body))
        return Batch(self._transport, info)

    def get(self, batch: str) -> Batch:
        info = self._transport.fetch(BatchInfo, Request("GET", self._path + segment(batch)))
        return Batch(self._transport, info)

    def compare(self, before: Batch | str, after: Batch | str) -> Comparison:
        """Compares the scores of two, task by task."""
        first, second = (segment(each.id if isinstance(each, Batch) else each) for each in (before, after))
        return self._transport.fetch(Comparison, Request("GET", f"{self._path}{first}/compare{second}"))

    def delete(self, batch: str) -> None:
        """Deletes one that has ended, with its results and its own volume."""
        self._transport.send(Request("DELETE", self._path + segment(batch)))

    def list(self, *, order: Order | None = None) -> list[Batch]:
        """Returns them, by default oldest first."""
        records = self._transport.items(BatchInfo, self._path, {"order": order})
        return [Batch(self._transport, info) for info in records]
