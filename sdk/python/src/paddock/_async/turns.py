"""Coding agents' turns."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from .._fields import fields_of
from .._request import Request, segment
from ..models import Permission, TurnEvent, TurnInfo
from ..options import AgentOptions, Duration, LocalPath, Order
from . import runtime
from .job import AsyncJob
from .resource import AsyncResource

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncTurn(AsyncJob[TurnInfo, TurnEvent]):
    """One prompt, and all that the agent does about it. A loop over it yields its events from the first.

    It runs on whatever becomes of this handle. Leaving a `with` block cancels it.
    """

    _ROUTE = "/v1/turns"
    _ENTRY = TurnEvent

    async def approve(self, request: Permission | str | None = None, *, always: bool = False) -> TurnInfo:
        """Grants a request, by default the oldest that waits. With `always` the agent remembers, if it offers to."""
        return await self._answer(request, deny=False, always=always)

    async def deny(self, request: Permission | str | None = None, *, always: bool = False) -> TurnInfo:
        """Refuses a request, and the turn goes on. The arguments are as for `approve`."""
        return await self._answer(request, deny=True, always=always)

    async def _answer(self, request: Permission | str | None, *, deny: bool, always: bool) -> TurnInfo:
        body = {"request": request.id if isinstance(request, Permission) else request, "deny": deny, "always": always}
        return await self._record(Request("POST", self._path + "/answer", json=body))

    def _logged(self) -> int:
        return self.info.events


TurnRef: TypeAlias = AsyncTurn | TurnInfo | int | str
"""A turn, or its number, its ID, the ID that its caller gave it, or "last"."""


def turn_ref(turn: TurnRef) -> str:
    return turn.id if isinstance(turn, AsyncTurn | TurnInfo) else str(turn)


class AsyncTurns(AsyncResource):
    """The team's turns. `box.prompt` starts one."""

    async def get(self, turn: str) -> AsyncTurn:
        """Attaches to the turn that has an ID."""
        info = await self._transport.fetch(TurnInfo, Request("GET", self._path + segment(turn)))
        return AsyncTurn(self._transport, info)

    async def list(
        self,
        *,
        sandbox: str | None = None,
        session: str | None = None,
        unended: bool = False,
        order: Order | None = None,
    ) -> list[AsyncTurn]:
        """Returns them, by default oldest first. `sandbox` is a name, or an ID that may be a deleted sandbox's."""
        query = {"sandbox": sandbox, "session": session, "unended": unended, "order": order}
        return [AsyncTurn(self._transport, info) for info in await self._transport.items(TurnInfo, self._path, query)]


class AsyncPrompting(AsyncResource):
    """The part of a sandbox that drives a coding agent."""

    id: str

    @runtime.opening
    async def prompt(
        self,
        prompt: str,
        *,
        session: str | None = None,
        turn: str | None = None,
        cwd: LocalPath | None = None,
        timeout: Duration | None = None,
        permissions: Literal["allow", "ask", "deny"] | None = None,
        **agent: "Unpack[AgentOptions]",
    ) -> AsyncTurn:
        """Starts a turn and returns at once. It runs after any earlier turn of its `session`, by default main.

        `turn` is your own ID for it: a prompt that is repeated under that returns the same turn, and never runs again.
        `cwd` is where a new session works. `permissions` answers the agent's requests, and with "ask" they wait for
        `approve` or `deny`. The settings default to those of the session's last turn, and else to the sandbox's.
        """
        body = fields_of(AgentOptions, agent) | {
            "prompt": prompt,
            "session": session,
            "turn": turn,
            "cwd": cwd,
            "timeout": timeout,
            "permissions": permissions,
        }
        info = await self._transport.fetch(TurnInfo, Request("POST", self._path + "/turns", json=body))
        return AsyncTurn(self._transport, info)

    async def turn(self, turn: int | str = "last", *, session: str | None = None) -> AsyncTurn:
        """Attaches to a turn of it or its kin, by its number, its ID, or the ID that its caller gave it."""
        request = Request("GET", f"{self._path}/turns{segment(turn_ref(turn))}", query={"session": session})
        return AsyncTurn(self._transport, await self._transport.fetch(TurnInfo, request))

    async def turns(self, *, session: str | None = None, unended: bool = False) -> list[AsyncTurn]:
        """Returns its own turns, oldest first."""
        return await AsyncTurns(self._transport, "/v1/turns").list(sandbox=self.id, session=session, unended=unended)
