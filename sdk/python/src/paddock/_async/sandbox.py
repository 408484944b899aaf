"""Sandboxes and their lifecycle."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import httpx

from .._fields import create_fields, snapshot_id, step_id
from .._request import Request, segment, string_list
from .._wire import load
from ..errors import APIError, ForbiddenError, SandboxNotFoundError
from ..models import (
    Change,
    Measurements,
    RewindPreview,
    RewindResult,
    SandboxInfo,
    SnapshotInfo,
    StepInfo,
    UndoResult,
    Usage,
)
from ..options import CreateOptions, Duration, Order, RemotePath, StepRef
from . import runtime
from .contexts import AsyncContexts
from .files import AsyncFiles
from .interruption import stop_if_interrupted
from .network import AsyncNetwork
from .ports import AsyncPorts
from .resource import AsyncResource
from .running import AsyncExecMixin
from .transport import AsyncTransport, json_of
from .turns import AsyncAgentMixin, TurnRef, turn_ref

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSandbox(AsyncExecMixin, AsyncAgentMixin):
    """A handle for a sandbox, which is a disposable Linux computer. A call that needs a paused sandbox resumes it.

    Leaving a `with` block deletes what this handle created: the sandbox if `created` is true, and any forks. A sandbox
    that `connect` found, or that already had the requested name, is left alone.
    """

    def __init__(self, transport: AsyncTransport, info: SandboxInfo, *, created: bool = False) -> None:
        super().__init__(transport, "/v1/sandboxes" + segment(info.id))
        self.id = info.id
        self.info = info
        """The state of the sandbox when it was last fetched."""
        self.created = created
        """Whether the call that returned this handle created the sandbox, as opposed to finding it."""
        self.files = AsyncFiles(transport, self._path)
        self.contexts = AsyncContexts(transport, self._path + "/contexts")
        self.network = AsyncNetwork(transport, self._path + "/network")
        self.ports = AsyncPorts(transport, self._path + "/ports")
        self._forks: builtins.list[AsyncSandbox] = []
        self._kept = False
        self._deleted = False

    @staticmethod
    @runtime.awaitable_context
    async def create(template: str | None = None, **options: "Unpack[CreateOptions]") -> "AsyncSandbox":
        """Creates a running sandbox on the server that the CLI would use. The default template is base.

        The most common options are name, env, allow, secrets, cpus, memory, ttl and volumes. See CreateOptions for all
        of them.
        """
        return await _default_sandboxes().create(template, **options)

    @staticmethod
    @runtime.awaitable_context
    async def connect(sandbox: str) -> "AsyncSandbox":
        """Finds a sandbox by its ID or name, and resumes it if it is paused."""
        return await _default_sandboxes().connect(sandbox)

    def __repr__(self) -> str:
        return f"<AsyncSandbox {' '.join(filter(None, [self.id, self.info.name]))}, {self.info.template}>"

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.run_cleanup(lambda: delete_created([self]))

    def keep(self) -> "AsyncSandbox":
        """Stops any `with` block from deleting this sandbox and its forks. Returns this handle."""
        self._kept = True
        return self

    async def refresh(self) -> SandboxInfo:
        """Fetches the sandbox's present state, without resuming the sandbox."""
        return await self._fetch_info(Request("GET", self._path))

    async def usage(self) -> Usage:
        """Measures CPU, memory and disk usage. A paused sandbox reports no usage, and is not resumed."""
        return await self._transport.fetch(Usage, Request("GET", self._path + "/usage"))

    async def update(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        ttl: Duration | None = None,
        idle: Duration | None = None,
    ) -> SandboxInfo:
        """Changes the given settings.

        `labels` are merged with the existing labels, and a value of None removes a label. `ttl` counts from now, and 0
        removes the lifetime.
        """
        return await self._fetch_info(
            Request("PATCH", self._path, json={"name": name, "labels": labels, "ttl": ttl, "idle": idle})
        )

    async def extend(self, duration: Duration) -> SandboxInfo:
        """Extends the sandbox's lifetime, if it has a lifetime."""
        return await self._fetch_info(Request("POST", self._path + "/extend", json={"duration": duration}))

    async def delete(self) -> None:
        """Deletes the sandbox, and returns when its resources are freed. Forks and requested snapshots are kept."""
        await self._transport.send(Request("DELETE", self._path))
        self._deleted = True

    async def pause(self) -> SandboxInfo:
        """Pauses the sandbox, and returns when it uses only storage. Resuming restores its memory and processes."""
        return await self._fetch_info(Request("POST", self._path + "/pause"))

    async def resume(self, *, ttl: Duration | None = None, files_only: bool = False) -> SandboxInfo:
        """Resumes the sandbox, and returns when it is running. A failed sandbox restarts from its newest snapshot."""
        return await self._fetch_info(
            Request("POST", self._path + "/resume", json={"ttl": ttl, "files_only": files_only})
        )

    async def fork(
        self,
        count: int = 1,
        *,
        name: str | None = None,
        numbered: bool = False,
        ttl: Duration | None = None,
        labels: Mapping[str, str] | None = None,
        snapshot: SnapshotInfo | str | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
    ) -> "builtins.list[AsyncSandbox]":
        """Returns `count` running copies of the sandbox, including its memory and processes.

        By default they copy the present state. They can instead start from an earlier `snapshot`, or from the end of a
        `turn`, with the coding agent's conversation. One copy gets the `name` itself. Several copies, or one that is
        `numbered`, are named NAME-1, NAME-2 and so on.
        """
        if count < 1:  # the server would treat 0 as the default count
            raise ValueError(f"cannot create {count} forks; pass a count of 1 or more")
        body = {"count": count, "ttl": ttl, "labels": labels, **_history_fields(snapshot, turn, session)}
        body.update(name=name, numbered=numbered or None)
        forks = await _create_sandboxes(self._transport, Request("POST", self._path + "/fork", json=body))
        self._forks += forks
        return forks

    async def snapshot(self, name: str | None = None, *, files_only: bool = False) -> SnapshotInfo:
        """Takes a snapshot, and returns when the snapshot is stored. The snapshot is kept until you delete it."""
        body = {"name": name, "files_only": files_only}
        return await self._transport.fetch(SnapshotInfo, Request("POST", self._path + "/snapshots", json=body))

    async def rewind(
        self,
        snapshot: SnapshotInfo | str | None = None,
        *,
        ago: Duration | None = None,
        before: StepRef | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
        files_only: bool = False,
    ) -> RewindResult:
        """Saves the present state, then restores a `snapshot`, or the newest snapshot that is at least `ago` old.

        With `before`, it restores the files as they were before that command or other step, which ends every process.
        With `turn`, it restores the end of that turn, including the coding agent's conversation.
        """
        body = {
            "ago": ago,
            "before": step_id(before),
            "files_only": files_only,
            **_history_fields(snapshot, turn, session),
        }
        result = await self._transport.fetch(RewindResult, Request("POST", self._path + "/rewind", json=body))
        self.info = result.sandbox
        return result

    async def preview_rewind(
        self,
        snapshot: SnapshotInfo | str | None = None,
        *,
        ago: Duration | None = None,
        before: StepRef | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
        files_only: bool = False,
    ) -> RewindPreview:
        """Says what `rewind` would restore with these arguments, and which processes it would end."""
        body = {"ago": ago, "before": step_id(before), "files_only": files_only}
        body.update(_history_fields(snapshot, turn, session))
        return await self._transport.fetch(RewindPreview, Request("POST", self._path + "/rewind/preview", json=body))

    async def steps(self) -> builtins.list[StepInfo]:
        """Lists the commands, cells and other steps that have changed files, newest first."""
        return await self._transport.items(StepInfo, self._path + "/steps", {"limit": 1000})

    async def step(self, step: StepRef) -> StepInfo:
        """Describes a command or another step, including which steps ran at the same time."""
        path = self._path + "/steps" + segment(step if isinstance(step, str) else step.id)
        return await self._transport.fetch(StepInfo, Request("GET", path))

    async def undo(
        self,
        command: StepRef | None = None,
        *,
        except_paths: Sequence[str] | None = None,
        overlapping: bool = False,
    ) -> UndoResult:
        """Takes back the changes that one command or other step made to files. Processes and later work stay.

        The default is the latest step that changed a file and has not been undone. To bring the changes back, undo the
        result. If later work has touched the same files, it changes nothing and raises ConflictError, which names them.
        `except_paths` are left as they are. With `overlapping`, it also takes back what other steps changed meanwhile.
        """
        body = {"command": step_id(command), "except": string_list(except_paths), "overlapping": overlapping}
        return await self._transport.fetch(UndoResult, Request("POST", self._path + "/undo", json=body))

    async def changes(
        self,
        path: RemotePath | None = None,
        *,
        command: StepRef | None = None,
        from_snapshot: SnapshotInfo | str | None = None,
        to_snapshot: SnapshotInfo | str | None = None,
        diffs: bool = False,
    ) -> builtins.list[Change]:
        """Lists the files that were added, changed or removed, by default since the sandbox was created.

        With `command`, it lists what that one command or other step changed.
        """
        query = {
            "command": step_id(command),
            "path": path,
            "from": snapshot_id(from_snapshot),
            "to": snapshot_id(to_snapshot),
            "diffs": diffs,
            "limit": 1000,
        }
        return await self._transport.items(Change, self._path + "/changes", query)

    async def _fetch_info(self, request: Request) -> SandboxInfo:
        self.info = await self._transport.fetch(SandboxInfo, request)
        return self.info

    @staticmethod
    async def list(
        *,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        lineage: str | None = None,
        order: Order | None = None,
    ) -> "builtins.list[AsyncSandbox]":
        """Lists the team's sandboxes without resuming them. See `client.sandboxes.list` for the arguments."""
        return await _default_sandboxes().list(state=state, labels=labels, search=search, lineage=lineage, order=order)


class AsyncSandboxes(AsyncResource):
    """Manages the team's sandboxes. A sandbox is identified by its ID or name."""

    @runtime.awaitable_context
    async def create(self, template: str | None = None, **options: "Unpack[CreateOptions]") -> AsyncSandbox:
        """Creates a running sandbox. If the name is taken, it returns that sandbox instead, with `created` false."""
        (box,) = await _create_sandboxes(
            self._transport, Request("POST", self._path, json=create_fields(template, options))
        )
        return box

    @runtime.awaitable_context
    async def connect(self, sandbox: str) -> AsyncSandbox:
        """Finds a sandbox, and resumes it if it is paused."""
        found = await self.get(sandbox)
        if found.info.state in ("paused", "pausing"):
            # A key without permission to resume the sandbox still resumes it implicitly, with its first call.
            with suppress(ForbiddenError):
                await found.resume()
        return found

    @runtime.awaitable_context
    async def get(self, sandbox: str) -> AsyncSandbox:
        """Finds a sandbox without resuming it."""
        info = await self._transport.fetch(SandboxInfo, Request("GET", self._path + segment(sandbox)))
        return AsyncSandbox(self._transport, info)

    async def delete(self, sandbox: str) -> None:
        """Deletes a sandbox, and returns when its resources are freed."""
        await self._transport.send(Request("DELETE", self._path + segment(sandbox)))

    async def measurements(self, sandboxes: Iterable[str], *, last: int | None = None) -> list[Measurements]:
        """Returns the recent usage samples of up to 100 sandboxes, or only the `last` so many samples of each.

        Sandboxes that are not running are omitted, and are not resumed.
        """
        if not (refs := string_list(sandboxes)):
            return []
        return await self._transport.items(Measurements, "/v1/measurements", {"sandbox": refs, "last": last})

    async def list(
        self,
        *,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        lineage: str | None = None,
        order: Order | None = None,
    ) -> list[AsyncSandbox]:
        """Lists sandboxes without resuming them, oldest first by default.

        Every one of the `labels` must match. Each word of `search` must appear in the ID, the name, the template or a
        label's KEY=VALUE. `lineage` is the ID of the sandboxes' first ancestor.
        """
        label = [f"{key}={value}" for key, value in (labels or {}).items()]
        query = {"state": state, "label": label, "search": search, "lineage": lineage, "order": order, "limit": 1000}
        infos = await self._transport.items(SandboxInfo, self._path, query)
        return [AsyncSandbox(self._transport, info) for info in infos]


def _default_sandboxes() -> AsyncSandboxes:
    return AsyncSandboxes(AsyncTransport.default(), "/v1/sandboxes")


def _history_fields(
    snapshot: SnapshotInfo | str | None, turn: TurnRef | None, session: str | None
) -> dict[str, str | None]:
    return {"snapshot": snapshot_id(snapshot), "turn": None if turn is None else turn_ref(turn), "session": session}


async def _create_sandboxes(transport: AsyncTransport, request: Request) -> list[AsyncSandbox]:
    """Sends a create or fork request. If the call is interrupted, it deletes the sandboxes that the request made."""

    def handles(response: httpx.Response) -> list[AsyncSandbox]:
        reply = json_of(response)
        created = "items" in reply or response.status_code == 201
        return [
            AsyncSandbox(transport, load(SandboxInfo, each), created=created) for each in reply.get("items", [reply])
        ]

    async def delete_created_sandboxes() -> None:
        # The server carries on after its caller has gone. Repeating a fork under the same idempotency key reveals which
        # sandboxes it made. Repeating a create with this header deletes the sandbox, without waiting for a build or a
        # clone.
        if not request.path.endswith("/fork"):
            request.headers["Paddock-Withdraw"] = "true"
        if (response := await transport.send_once(request)).content:
            await delete_created(handles(response))

    async with stop_if_interrupted(delete_created_sandboxes):
        return handles(await transport.send(request))


async def delete_created(boxes: Iterable[AsyncSandbox]) -> None:
    """Deletes the sandboxes that these handles created, and their forks. One failure does not stop the rest."""
    found = [box for box in boxes if not box._kept]
    for box in found:
        found += [fork for fork in box._forks if not fork._kept]
    failures = []
    for box in reversed(found):
        try:
            if box.created and not box._deleted:
                await box.delete()
        except SandboxNotFoundError:
            pass
        except APIError as error:
            failures.append(error)
    if failures:
        raise failures[0]
