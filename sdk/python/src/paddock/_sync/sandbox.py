# Generated from _async/sandbox.py by generate_sync.py. DO NOT EDIT.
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
from .contexts import Contexts
from .files import Files
from .network import Network
from .ports import Ports
from .resource import Resource
from .running import Running
from .transport import Transport, json_of
from .turns import Prompting, TurnRef, turn_ref
from .undoing import undoing

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Sandbox(Running, Prompting):
    """A disposable Linux computer. Any call that needs it wakes it.

    Leaving a `with` block deletes what this handle made: the sandbox if it was `created`, and its forks. So one that
    was found by `connect`, or by its name, is left as it is.
    """

    def __init__(self, transport: Transport, info: SandboxInfo, *, created: bool = False) -> None:
        super().__init__(transport, "/v1/sandboxes" + segment(info.id))
        self.id = info.id
        self.info = info
        """Its record as it was last seen."""
        self.created = created
        """The call that gave this handle made the sandbox, and did not find it."""
        self.files = Files(transport, self._path)
        self.contexts = Contexts(transport, self._path + "/contexts")
        self.network = Network(transport, self._path + "/network")
        self.ports = Ports(transport, self._path + "/ports")
        self._forks: builtins.list[Sandbox] = []
        self._kept = self._deleted = False

    @staticmethod
    def create(template: str | None = None, **options: "Unpack[CreateOptions]") -> "Sandbox":
        """Returns a running sandbox, on the server that the CLI would use. The default template is base.

        The usual options are name, env, allow, secrets, cpus, memory, ttl and volumes. CreateOptions has them all.
        """
        return _default().create(template, **options)

    @staticmethod
    def connect(sandbox: str) -> "Sandbox":
        """Returns the sandbox that has an ID or name, and wakes it."""
        return _default().connect(sandbox)

    def __repr__(self) -> str:
        return f"<Sandbox {' '.join(filter(None, [self.id, self.info.name]))}, {self.info.template}>"

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.finish(lambda: delete_made([self]))

    def keep(self) -> "Sandbox":
        """Saves it and its forks from the end of every `with` block, and returns it."""
        self._kept = True
        return self

    def refresh(self) -> SandboxInfo:
        """Returns its record as it is now, without waking it."""
        return self._record(Request("GET", self._path))

    def usage(self) -> Usage:
        """Measures its CPU, memory and disk. A paused sandbox takes none, and is not woken."""
        return self._transport.fetch(Usage, Request("GET", self._path + "/usage"))

    def update(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str | None] | None = None,
        ttl: Duration | None = None,
        idle: Duration | None = None,
    ) -> SandboxInfo:
        """Changes what is given. Labels are merged in, and None removes one. A `ttl` counts from now, and 0 is none."""
        return self._record(
            Request("PATCH", self._path, json={"name": name, "labels": labels, "ttl": ttl, "idle": idle})
        )

    def extend(self, duration: Duration) -> SandboxInfo:
        """Adds to its lifetime, if it has one."""
        return self._record(Request("POST", self._path + "/extend", json={"duration": duration}))

    def delete(self) -> None:
        """Returns when it and all that it held are gone. Its forks, and snapshots that were asked for, stay."""
        self._transport.send(Request("DELETE", self._path))
        self._deleted = True

    def pause(self) -> SandboxInfo:
        """Returns when it holds nothing but storage. Its memory and processes come back when it wakes."""
        return self._record(Request("POST", self._path + "/pause"))

    def resume(self, *, ttl: Duration | None = None, files_only: bool = False) -> SandboxInfo:
        """Returns when it runs. One that has failed goes back to its newest snapshot."""
        return self._record(Request("POST", self._path + "/resume", json={"ttl": ttl, "files_only": files_only}))

    def fork(
        self,
        count: int = 1,
        *,
        ttl: Duration | None = None,
        labels: Mapping[str, str] | None = None,
        snapshot: SnapshotInfo | str | None = None,
        turn: TurnRef | None = None,
        session: str | None = None,
    ) -> "builtins.list[Sandbox]":
        """Returns running copies of it, with its memory and processes.

        They are of now, or of a `snapshot` from its past, or of the end of a `turn`, with the conversation.
        """
        if count < 1:  # which to the server is 1
            raise ValueError(f"cannot make {count} forks; ask for 1 or more")
        body = {"count": count, "ttl": ttl, "labels": labels, **_point(snapshot, turn, session)}
        forks = _make(self._transport, Request("POST", self._path + "/fork", json=body))
        self._forks += forks
        return forks

    def snapshot(self, name: str | None = None, *, files_only: bool = False) -> SnapshotInfo:
        """Returns when a snapshot is in storage. It is kept until it is deleted."""
        body = {"name": name, "files_only": files_only}
        return self._transport.fetch(SnapshotInfo, Request("POST", self._path + "/snapshots", json=body))

    def rewind(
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
        result = self._transport.fetch(RewindResult, Request("POST", self._path + "/rewind", json=body))
        self.info = result.sandbox
        return result

    def changes(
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
        return self._transport.items(Change, self._path + "/changes", query)

    def _record(self, request: Request) -> SandboxInfo:
        self.info = self._transport.fetch(SandboxInfo, request)
        return self.info

    @staticmethod
    def list(
        *,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        lineage: str | None = None,
        order: Order | None = None,
    ) -> "builtins.list[Sandbox]":
        """Returns the team's sandboxes without waking them, as `client.sandboxes.list` does."""
        return _default().list(state=state, labels=labels, search=search, lineage=lineage, order=order)


class Sandboxes(Resource):
    """A server's sandboxes, each named by its ID or name."""

    def create(self, template: str | None = None, **options: "Unpack[CreateOptions]") -> Sandbox:
        """Returns a running sandbox. If one has the name, that one is returned, and `created` is false."""
        (box,) = _make(self._transport, Request("POST", self._path, json=create_fields(template, options)))
        return box

    def connect(self, sandbox: str) -> Sandbox:
        """Returns a sandbox, and wakes it."""
        found = self.get(sandbox)
        if found.info.state in ("paused", "pausing"):
            # A key that may not resume it still wakes it with its first call.
            with suppress(ForbiddenError):
                found.resume()
        return found

    def get(self, sandbox: str) -> Sandbox:
        """Returns a sandbox without waking it."""
        return Sandbox(
            self._transport, self._transport.fetch(SandboxInfo, Request("GET", self._path + segment(sandbox)))
        )

    def delete(self, sandbox: str) -> None:
        self._transport.send(Request("DELETE", self._path + segment(sandbox)))

    def measurements(self, sandboxes: Iterable[str], *, last: int | None = None) -> list[Measurements]:
        """Returns the recent usage of up to 100, or the `last` so many samples of each.

        It leaves out those that do not run, and wakes none.
        """
        if not (refs := string_list(sandboxes)):
            return []
        return self._transport.items(Measurements, "/v1/measurements", {"sandbox": refs, "last": last})

    def list(
        self,
        *,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        search: str | None = None,
        lineage: str | None = None,
        order: Order | None = None,
    ) -> list[Sandbox]:
        """Returns them, by default oldest first, without waking them. All the labels must match.

        Each word of `search` must be in the ID, the name, the template or a label's KEY=VALUE. `lineage` is the ID of
        their first ancestor.
        """
        label = [f"{key}={value}" for key, value in (labels or {}).items()]
        query = {"state": state, "label": label, "search": search, "lineage": lineage, "order": order, "limit": 1000}
        return [Sandbox(self._transport, info) for info in self._transport.items(SandboxInfo, self._path, query)]


def _default() -> Sandboxes:
    return Sandboxes(Transport.default(), "/v1/sandboxes")


def _point(snapshot: SnapshotInfo | str | None, turn: TurnRef | None, session: str | None) -> dict[str, str | None]:
    return {"snapshot": snapshot_id(snapshot), "turn": None if turn is None else turn_ref(turn), "session": session}


def _make(transport: Transport, request: Request) -> list[Sandbox]:
    """Sends a create or a fork."""

    def handles(response: httpx.Response) -> list[Sandbox]:
        reply = json_of(response)
        created = "items" in reply or response.status_code == 201
        return [Sandbox(transport, load(SandboxInfo, each), created=created) for each in reply.get("items", [reply])]

    def unmake() -> None:
        # The server goes on when its caller has gone. A repeat under the same key says what a fork made, and with
        # this header deletes what a create made, without waiting for a build or a clone.
        if not request.path.endswith("/fork"):
            request.headers["Paddock-Withdraw"] = "true"
        if (response := transport.send_once(request)).content:
            delete_made(handles(response))

    with undoing(unmake):
        return handles(transport.send(request))


def delete_made(boxes: Iterable[Sandbox]) -> None:
    """Deletes what these handles made. A refusal for one does not save the others."""
    found = [box for box in boxes if not box._kept]
    for box in found:
        found += [fork for fork in box._forks if not fork._kept]
    refusals = []
    for box in reversed(found):
        try:
            if box.created and not box._deleted:
                box.delete()
        except SandboxNotFoundError:
            pass
        except APIError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
