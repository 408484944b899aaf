# Generated from _async/turns.py by generate_sync.py. DO NOT EDIT.
"""The turns of coding agents."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from .._fields import fields_of
from .._request import Request, segment
from ..models import Permission, TurnEvent, TurnInfo
from ..options import AgentOptions, Duration, LocalPath, Order
from .job import Job
from .resource import Resource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Turn(Job[TurnInfo, TurnEvent]):
    """A handle for a turn: one prompt, and the coding agent's response. Iterating yields the events from the first.

    The turn continues if you drop this handle. Leaving a `with` block cancels the turn.
    """

    _ROUTE = "/v1/turns"
    _ENTRY = TurnEvent

    def approve(self, request: Permission | str | None = None, *, always: bool = False) -> TurnInfo:
        """Grants a permission request, by default the oldest pending request.

        With `always`, the coding agent remembers the answer if it offers that choice.
        """
        return self._answer(request, deny=False, always=always)

    def deny(self, request: Permission | str | None = None, *, always: bool = False) -> TurnInfo:
        """Refuses a permission request. The turn continues. See `approve` for the arguments."""
        return self._answer(request, deny=True, always=always)

    def _answer(self, request: Permission | str | None, *, deny: bool, always: bool) -> TurnInfo:
        body = {"request": request.id if isinstance(request, Permission) else request, "deny": deny, "always": always}
        return self._fetch_info(Request("POST", self._path + "/answer", json=body))

    def _known_entries(self) -> int:
        return self.info.events


TurnRef: TypeAlias = Turn | TurnInfo | int | str
"""Identifies a turn: its handle or state, its number, its ID, the ID that the caller gave it, or "last"."""


def turn_ref(turn: TurnRef) -> str:
    return turn.id if isinstance(turn, Turn | TurnInfo) else str(turn)


class Turns(Resource):
    """Finds the team's turns. To start a turn, use `box.prompt`."""

    def get(self, turn: str) -> Turn:
        """Returns a handle for the turn with the given ID."""
        info = self._transport.fetch(TurnInfo, Request("GET", self._path + segment(turn)))
        return Turn(self._transport, info)

    def list(
        self,
        *,
        sandbox: str | None = None,
        session: str | None = None,
        unended: bool = False,
        order: Order | None = None,
    ) -> list[Turn]:
        """Lists turns, oldest first by default. `sandbox` is a name, or an ID, which works for a deleted sandbox."""
        query = {"sandbox": sandbox, "session": session, "unended": unended, "order": order}
        return [Turn(self._transport, info) for info in self._transport.items(TurnInfo, self._path, query)]


class AgentMixin(Resource):
    """The methods of a sandbox that drive a coding agent."""

    id: str

    def prompt(
        self,
        prompt: str,
        *,
        session: str | None = None,
        turn: str | None = None,
        cwd: LocalPath | None = None,
        timeout: Duration | None = None,
        permissions: Literal["allow", "ask", "deny"] | None = None,
        **agent: "Unpack[AgentOptions]",
    ) -> Turn:
        """Starts a turn and returns immediately. The turn runs after earlier turns of its `session` (main by default).

        `turn` is your own ID for the turn. Repeating a prompt with the same ID returns the same turn instead of running
        the prompt again. `cwd` is the working directory of a new session. `permissions` says how to answer the coding
        agent's requests; with "ask", each request waits for `approve` or `deny`. The coding agent's settings default to
        those of the session's last turn, or else to the sandbox's.
        """
        body = fields_of(AgentOptions, agent) | {
            "prompt": prompt,
            "session": session,
            "turn": turn,
            "cwd": cwd,
            "timeout": timeout,
            "permissions": permissions,
        }
        info = self._transport.fetch(TurnInfo, Request("POST", self._path + "/turns", json=body))
        return Turn(self._transport, info)

    def turn(self, turn: int | str = "last", *, session: str | None = None) -> Turn:
        """Finds a turn in this sandbox's lineage, by its number, its ID, or the ID that the caller gave it."""
        request = Request("GET", f"{self._path}/turns{segment(turn_ref(turn))}", query={"session": session})
        return Turn(self._transport, self._transport.fetch(TurnInfo, request))

    def turns(self, *, session: str | None = None, unended: bool = False) -> list[Turn]:
        """Lists this sandbox's own turns, oldest first."""
        return Turns(self._transport, "/v1/turns").list(sandbox=self.id, session=session, unended=unended)
