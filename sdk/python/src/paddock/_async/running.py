"""Runs commands, cells and GPU commands in a sandbox."""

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
from .interruption import stop_if_interrupted
from .resource import AsyncResource


class AsyncExecMixin(AsyncResource):
    """The methods of a sandbox that run commands and cells."""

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
        """Runs a command and waits for it to exit. A string is a bash script; a list is a program and its arguments.

        A command that fails or exceeds its `timeout` returns a result, unless `check` is set. The result has the first
        `max_output` bytes (1 MiB by default) of each stream, and the callbacks receive everything. Interrupting this
        call kills the command.
        """
        started = await self.start(command, cwd=cwd, env=env, user=user, stdin=stdin, timeout=timeout)
        async with stop_if_interrupted(started.kill):
            return await started.wait(check=check, max_output=max_output, on_stdout=on_stdout, on_stderr=on_stderr)

    @runtime.awaitable_context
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
        """Starts a command and returns immediately.

        `stdin_open` keeps standard input open for `write`. `terminal` is True or a (columns, rows) pair; a terminal
        with no command runs a shell. Set `background` for a command whose output nobody is expected to read, such as a
        server.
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
        """Returns a handle for an existing command, which any client may have started."""
        command = AsyncCommand(self._transport, self._path, load(CommandInfo, {"id": id}))
        await command.refresh(max_output=0)
        return command

    async def commands(self) -> list[AsyncCommand]:
        """Lists the running and recent commands, oldest first."""
        infos = await self._transport.items(CommandInfo, self._path + "/commands")
        return [AsyncCommand(self._transport, self._path, info) for info in infos]

    async def processes(self) -> list[Process]:
        """Lists every process in the sandbox."""
        return await self._transport.items(Process, self._path + "/processes")

    @runtime.awaitable_context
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
        """Queues a command to run with a GPU, and returns immediately.

        The command runs in a sibling sandbox that has this sandbox's files, network rules and secrets, but none of its
        memory or processes. Only the files and directories in `outputs` are copied back. The command is stopped after
        `max_time` (an hour by default), or when its cost reaches `max_spend`.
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
        """Runs a cell and waits for it to finish. The cell's context keeps its variables for the next cell.

        `language` is python, javascript, typescript, sql, bash, or the name of a Jupyter kernel. `context` is an ID or
        a name, and a new name creates a context. A cell that fails returns a result, unless `check` is set.
        Interrupting this call interrupts the cell.
        """
        started = await self.start_code(code, language=language, context=context, env=env, timeout=timeout)
        async with stop_if_interrupted(started.interrupt):
            return await started.wait(check=check, on_stdout=on_stdout, on_stderr=on_stderr, on_result=on_result)

    @runtime.awaitable_context
    async def start_code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
    ) -> AsyncCell:
        """Queues a cell and returns immediately. See `code` for the arguments."""
        body = {"code": code, "language": language, "context": context, "env": env, "timeout": timeout, "wait": False}
        info = await self._transport.fetch(CellInfo, Request("POST", self._path + "/code", json=body))
        return AsyncCell(self._transport, self._path, info)

    async def cell(self, id: str) -> AsyncCell:
        """Returns a handle for an existing cell, which any client may have started."""
        cell = AsyncCell(self._transport, self._path, load(CellInfo, {"id": id}))
        await cell.refresh()
        return cell
