"""Sandboxes, and their lifecycle."""

import builtins
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import httpx

from .._fields import create_fields, snapshot_id
from .._request import Request, segment, string_list
from .._wire import load
from ..errors import APIError, ForbiddenError, SandboxNotFoundError
from ..models import Change, Measurements, RewindResult, SandboxInfo, SnapshotInfo, Usage
from ..options import CreateOptions, Duration, Order, RemotePath
from . import runtime
from .contexts import AsyncContexts
from .files import AsyncFiles
from .network import AsyncNetwork
from .ports import AsyncPorts
from .resource import AsyncResource
from .running import AsyncRunning
from .transport import AsyncTransport, json_of
from .turns import AsyncPrompting, TurnRef, turn_ref
from .undoing import undoing

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncSandbox(AsyncRunning, AsyncPrompting):
    """A disposable Linux computer. Any call that needs it wakes it.

    Leaving a `with` block deletes what this handle made: the sandbox if it was `created`, and its forks. So one that
    was found by `connect`, or by its name, is left as it is.
    """

    def __init__(self, transport: AsyncTransport, info: SandboxInfo, *, created: bool = False) -> None:
        super().__init__(transport, "/v1/sandboxes" + segment(info.id))
        self.id = info.id
        self.info = info
        """Its record as it was last seen."""
        self.created = created
        """The call that gave this handle made the sandbox, and did not find it."""
        self.files = AsyncFiles(transport, self._path)
        self.contexts = AsyncContexts(transport, self._path + "/contexts")
        self.network = AsyncNetwork(transport, self._path + "/network")
        self.ports = AsyncPorts(transport, self._path + "/ports")
        self._forks: builtins.list[AsyncSandbox] = []
        self._kept = self._deleted = False

    @staticmethod
    @runtime.opening
    async def create(template: str | None = None, **options: "Unpack[CreateOptions]") -> "AsyncSandbox":
        """Returns a running sandbox, on the server that the CLI would use. The default template is base.

        The usual options are name, env, allow, secrets, cpus, memory, ttl and volumes. CreateOptions has them all.
        """
        return await _default().create(template, **options)

    @staticmethod
    @runtime.opening
    async def connect(sandbox: str) -> "AsyncSandbox":
        """Returns the sandbox that has an ID or name, and wakes it."""
        return await _default().connect(sandbox)

    def __repr__(self) -> str:
        return f"<AsyncSandbox {' '.join(filter(None, [self.id, self.info.name]))}, {self.info.template}>"

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.finish(lambda: delete_made([self]))

    def keep(self) -> "AsyncSandbox":
        """Saves it and its forks from the end of every `with` block, and returns it."""
        self._kept = True
        return self

    async def refresh(self) -> SandboxInfo:
        """Returns its record as it is now, without waking it."""
        return await self._record(Request("GET", self._path))

    async def usage(self) -> Usage:
        """Measures its CPU, memory and disk. A paused sandbox takes none, and is not woken."""
        return await self._transport.fetch(Usage, Request("GET", self._path + "/usage"))

    async def update(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        ttl: Duration | None = None,
        idle: Duration | None = None,
    ) -> SandboxInfo:
        """Changes what is given. Labels are merged in, and None removes one. A `ttl` counts from now, and 0 is none."""
        return await self._record(
            Request("PATCH", self._path, json={"name": name, "labels": labels, "ttl": ttl, "idle": idle})
        )

    async def extend(self, duration: Duration) -> SandboxInfo:
        """Adds to its lifetime, if it has one."""
        return await self._record(Request("POST", self._path + "/extend", json={"duration": duration}))

    async def delete(self) -> None:
        """Returns when it and all that it held are gone. Its forks, and snapshots that were asked for, stay."""
        await self._transport.send(Request("DELETE", self._path))
        self._deleted = True

    async def pause(self) -> SandboxInfo:
        """Returns when it holds nothing but storage. Its memory and processes come back when it wakes."""
        return await self._record(Request("POST", self._path + "/pause"))

    async def resume(self, *, ttl: Duration | None = None, files_only: bool = False) -> SandboxInfo:
        """Returns when it runs. One that has failed goes back to its newest snapshot."""
        return await self._record(Request("POST", self._path + "/resume", json={"ttl": ttl, "files_only": files_only}))

    async def fork(
        self,
        count: int = 1,
        *,
        ttl: Duration | None = None,
        labels: Mapping[str, str] | None = None,
        snapshot: SnapshotInfo | str | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
    ) -> "builtins.list[AsyncSandbox]":
        """Returns running copies of it, with its memory and processes.

        They are of now, or of a `snapshot` from its past, or of the end of a `turn`, with the conversation.
        """
        if count < 1:  # which to the server is 1
            raise ValueError(f"cannot make {count} forks; ask for 1 or more")
        body = {"count": count, "ttl": ttl, "labels": labels, **_point(snapshot, turn, session)}
        forks = await _make(self._transport, Request("POST", self._path + "/fork", json=body))
        self._forks += forks
        return forks

    async def snapshot(self, name: str | None = None, *, files_only: bool = False) -> SnapshotInfo:
        """Returns when a snapshot is in storage. It is kept until it is deleted."""
        body = {"name": name, "files_only": files_only}
        return await self._transport.fetch(SnapshotInfo, Request("POST", self._path + "/snapshots", json=body))

    async def rewind(
        self,
        snapshot: SnapshotInfo | str | None = None,
        *,
        ago: Duration | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
        files_only: bool = False,
    ) -> RewindResult:
        """Saves the present, and goes back to a snapshot, or to the last that is at least `ago` old.

        With `turn` it goes to the end of that, and the agent's conversation goes back too.
        """
        body = {"ago": ago, "files_only": files_only, **_point(snapshot, turn, session)}
        result = await self._transport.fetch(RewindResult, Request("POST", self._path + "/rewind", json=body))
        self.info = result.sandbox
        return result

    async def changes(
        self,
        path: RemotePath | None = None,
        *,
        from_snapshot: SnapshotInfo | str | None = None,
        to_snapshot: SnapshotInfo | str | None = None,
        diffs: bool = False,
    ) -> builtins.list[Change]:
        """Lists the files that were added, changed and removed, by default between its creation and now."""
        query = {
            "path": path,
            "from": snapshot_id(from_snapshot),
            "to": snapshot_id(to_snapshot),
            "diffs": diffs,
            "limit": 1000,
        }
        return await self._transport.items(Change, self._path + "/changes", query)

    async def _record(self, request: Request) -> SandboxInfo:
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
        """Returns the team's sandboxes without waking them, as `client.sandboxes.list` does."""
        return await _default().list(state=state, labels=labels, search=search, lineage=lineage, order=order)


class AsyncSandboxes(AsyncResource):
    """A server's sandboxes, each named by its ID or name."""

    @runtime.opening
    async def create(self, template: str | None = None, **options: "Unpack[CreateOptions]") -> AsyncSandbox:
        """Returns a running sandbox. If one has the name, that one is returned, and `created` is false."""
        (box,) = await _make(self._transport, Request("POST", self._path, json=create_fields(template, options)))
        return box

    @runtime.opening
    async def connect(self, sandbox: str) -> AsyncSandbox:
        """Returns a sandbox, and wakes it."""
        found = await self.get(sandbox)
        if found.info.state in ("paused", "pausing"):
            # A key that may not resume it still wakes it with its first call.
            with suppress(ForbiddenError):
                await found.resume()
        return found

    @runtime.opening
    async def get(self, sandbox: str) -> AsyncSandbox:
        """Returns a sandbox without waking it."""
        return AsyncSandbox(
            self._transport, await self._transport.fetch(SandboxInfo, Request("GET", self._path + segment(sandbox)))
        )

    async def delete(self, sandbox: str) -> None:
        await self._transport.send(Request("DELETE", self._path + segment(sandbox)))

    async def measurements(self, sandboxes: Iterable[str], *, last: int | None = None) -> list[Measurements]:
        """Returns the recent usage of up to 100, or the `last` so many samples of each.

        It leaves out those that do not run, and wakes none.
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
        """Returns them, by default oldest first, without waking them. All the labels must match.

        Each word of `search` must be in the ID, the name, the template or a label's KEY=VALUE. `lineage` is the ID of
        their first ancestor.
        """
        label = [f"{key}={value}" for key, value in (labels or {}).items()]
        query = {"state": state, "label": label, "search": search, "lineage": lineage, "order": order, "limit": 1000}
        return [
            AsyncSandbox(self._transport, info) for info in await self._transport.items(SandboxInfo, self._path, query)
        ]


def _default() -> AsyncSandboxes:
    return AsyncSandboxes(AsyncTransport.default(), "/v1/sandboxes")


def _point(snapshot: SnapshotInfo | str | None, turn: TurnRef | None, session: str | None) -> dict[str, str | None]:
    return {"snapshot": snapshot_id(snapshot), "turn": None if turn is None else turn_ref(turn), "session": session}


async def _make(transport: AsyncTransport, request: Request) -> list[AsyncSandbox]:
    """Sends a create or a fork."""

    def handles(response: httpx.Response) -> list[AsyncSandbox]:
        reply = json_of(response)
        created = "items" in reply or response.status_code == 201
        return [
            AsyncSandbox(transport, load(SandboxInfo, each), created=created) for each in reply.get("items", [reply])
        ]

    async def unmake() -> None:
        # The server goes on when its caller has gone. A repeat under the same key says what a fork made, and with
        # this header deletes what a create made, without waiting for a build or a clone.
        if not request.path.endswith("/fork"):
            request.headers["Paddock-Withdraw"] = "true"
        if (response := await transport.send_once(request)).content:
            await delete_made(handles(response))

    async with undoing(unmake):
        return handles(await transport.send(request))


async def delete_made(boxes: Iterable[AsyncSandbox]) -> None:
    """Deletes what these handles made. A refusal for one does not save the others."""
    found = [box for box in boxes if not box._kept]
    for box in found:
        found += [fork for fork in box._forks if not fork._kept]
    refusals = []
    for box in reversed(found):
        try:
            if box.created and not box._deleted:
                await box.delete()
        except SandboxNotFoundError:
            pass
        except APIError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
