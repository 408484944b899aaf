"""Runs commands and cells, and commands that need a GPU."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence

from .._body import as_bytes
from .._request import Request, string_list
from .._wire import load
from ..models import CellInfo, CommandInfo, GPULeaseInfo, Process, Result
from ..options import Duration, LocalPath, Size
from . import runtime
from .cell import AsyncCell
from .command import AsyncCommand
from .gpus import AsyncGPULease
from .resource import AsyncResource
from .undoing import undoing


class AsyncRunning(AsyncResource):
    """The part of a sandbox that runs commands and cells."""

    async def run(
        self,
        command: str | Sequence[LocalPath],
        *,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | None = None,
        timeout: Duration | None = None,
        check: bool = False,
        max_output: Size | None = None,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
    ) -> CommandInfo:
        """Runs a command to its end. Text is a script for bash, and a list is a program and its arguments.

        One that fails or passes its `timeout` is a result, unless `check` is set. The result has the first 1 MiB of
        each stream, or `max_output`, and the callbacks get all of it. Interrupting the call kills the command.
        """
        started = await self.start(command, cwd=cwd, env=env, user=user, stdin=stdin, timeout=timeout)
        async with undoing(started.kill):
            return await started.wait(check=check, max_output=max_output, on_stdout=on_stdout, on_stderr=on_stderr)

    @runtime.opening
    async def start(
        self,
        command: str | Sequence[LocalPath] | None = None,
        *,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | None = None,
        stdin_open: bool = False,
        terminal: bool | tuple[int, int] = False,
        background: bool = False,
        timeout: Duration | None = None,
    ) -> AsyncCommand:
        """Starts a command and returns at once.

        `stdin_open` keeps its input open for `write`. `terminal` is True, or its columns and rows, and with no
        command that runs a shell. Nobody is expected to read a `background` one, such as a server.
        """
        cols, rows = (80, 24) if isinstance(terminal, bool) else terminal
        body = {
            "script": command if isinstance(command, str) else None,
            "argv": None if command is None or isinstance(command, str) else [*command],
            "cwd": cwd,
            "env": env,
            "user": user,
            "stdin_base64": None if stdin is None else b64encode(as_bytes(stdin)).decode(),
            "stdin_open": stdin_open,
            "terminal": {"cols": cols, "rows": rows} if terminal else None,
            "background": background,
            "timeout": timeout,
            "wait": False,
            "encoding": "base64",
        }
        info = await self._transport.fetch(CommandInfo, Request("POST", self._path + "/commands", json=body))
        return AsyncCommand(self._transport, self._path, info)

    async def command(self, id: str) -> AsyncCommand:
        """Attaches to a command that any client has started."""
        command = AsyncCommand(self._transport, self._path, load(CommandInfo, {"id": id}))
        await command.refresh(max_output=0)
        return command

    async def commands(self) -> list[AsyncCommand]:
        """Returns the running and recent commands, oldest first."""
        infos = await self._transport.items(CommandInfo, self._path + "/commands")
        return [AsyncCommand(self._transport, self._path, info) for info in infos]

    async def processes(self) -> list[Process]:
        return await self._transport.items(Process, self._path + "/processes")

    @runtime.opening
    async def lease_gpu(
        self,
        command: str | Sequence[LocalPath],
        *,
        outputs: Sequence[str] | None = None,
        cwd: LocalPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cpus: float | None = None,
        memory: Size | None = None,
        max_time: Duration | None = None,
        max_spend: float | None = None,
    ) -> AsyncGPULease:
        """Queues a command for a GPU and returns at once.

        It runs in a sibling that has this sandbox's files, rules and secrets, and none of its memory or processes.
        Only the files and folders in `outputs` come back. It is stopped after `max_time`, by default an hour, or at
        the cost `max_spend`.
        """
        body = {
            "script": command if isinstance(command, str) else None,
            "argv": None if isinstance(command, str) else [*command],
            "outputs": string_list(outputs),
            "cwd": cwd,
            "env": env,
            "user": user,
            "cpus": cpus,
            "memory": memory,
            "max_time": max_time,
            "max_spend": max_spend,
        }
        info = await self._transport.fetch(GPULeaseInfo, Request("POST", self._path + "/gpu-leases", json=body))
        return AsyncGPULease(self._transport, info)

    async def code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        check: bool = False,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
    ) -> CellInfo:
        """Runs a cell to its end, in a context that keeps its variables for the next.

        `language` is python, javascript, typescript, sql, bash, or a Jupyter kernel's name. `context` is an ID or a
        name, and a new name makes one. A cell that fails is a result, unless `check` is set. Interrupting the call
        interrupts the cell.
        """
        started = await self.start_code(code, language=language, context=context, env=env, timeout=timeout)
        async with undoing(started.interrupt):
            return await started.wait(check=check, on_stdout=on_stdout, on_stderr=on_stderr, on_result=on_result)

    @runtime.opening
    async def start_code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
    ) -> AsyncCell:
        """Queues a cell and returns at once."""
        body = {"code": code, "language": language, "context": context, "env": env, "timeout": timeout, "wait": False}
        info = await self._transport.fetch(CellInfo, Request("POST", self._path + "/code", json=body))
        return AsyncCell(self._transport, self._path, info)

    async def cell(self, id: str) -> AsyncCell:
        """Attaches to a cell that any client has started."""
        cell = AsyncCell(self._transport, self._path, load(CellInfo, {"id": id}))
        await cell.refresh()
        return cell
