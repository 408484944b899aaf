# Generated from _async/command.py by generate_sync.py. DO NOT EDIT.
"""A handle on a command."""

import codecs
from base64 import b64decode
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from signal import Signals
from typing import Literal

from .._body import Body, as_bytes
from .._request import Request, segment
from .._retry import Retry
from .._wire import load
from ..errors import ConflictError, NotFoundError
from ..models import CommandInfo, Output
from ..options import Size
from . import runtime
from .transport import FAILURES, Transport

Stream = Literal["stdout", "stderr"]

_STDIN_CHUNK = 1 << 20


class Command:
    """A command, which runs on whatever becomes of this handle. Leaving a `with` block kills it."""

    def __init__(self, transport: Transport, sandbox_path: str, info: CommandInfo) -> None:
        self.id = info.id
        self.info = info
        """The command as it was last seen."""
        self._transport, self._path = transport, f"{sandbox_path}/commands{segment(info.id)}"
        self._writing = runtime.Lock()

    def __repr__(self) -> str:
        return f"<Command {self.id}>"

    def __enter__(self) -> "Command":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.finish(self._end)

    def _end(self) -> None:
        if self.info.state != "ended":
            with suppress(ConflictError, NotFoundError):
                self.kill()

    def refresh(self, *, max_output: Size | None = None) -> CommandInfo:
        """Describes it as it is now, with the start of each stream: by default 1 MiB."""
        return self._get(wait=False, max_output=max_output)

    def wait(
        self,
        *,
        check: bool = False,
        max_output: Size | None = None,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
    ) -> CommandInfo:
        """Returns its result when it has ended. The callbacks get its text from the start, as it comes."""
        if on_stdout or on_stderr:
            with closing(self.stream()) as outputs:
                for output in outputs:
                    if output.text:
                        runtime.deliver(on_stdout if output.stream == "stdout" else on_stderr, output.text)
        result = self._get(wait=True, max_output=max_output)
        return result.check() if check else result

    def stream(
        self, *, stdout_offset: int | None = 0, stderr_offset: int | None = 0, follow: bool = True
    ) -> Generator[Output, None]:
        """Yields both streams as they are written, each byte once. Afterwards `info` has the exit code.

        An offset of None is the oldest byte that is kept. Without `follow` it stops at what has been written so far.
        """
        query = {"encoding": "base64", "stdout_offset": stdout_offset, "stderr_offset": stderr_offset, "follow": follow}
        streams: tuple[Stream, Stream] = ("stdout", "stderr")
        decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in streams}
        with closing(self._transport.events(self._path + "/events", query)) as events:
            for event in events:
                for name, decoder in decoders.items():
                    if event.name == name:
                        data = b64decode(event.data["data"])
                        yield Output(stream=name, text=decoder.decode(data), data=data)
                    elif event.name == "exit" and (rest := decoder.decode(b"", True)):
                        yield Output(stream=name, text=rest, data=b"")
                if event.name == "exit":
                    self.info = load(CommandInfo, event.data)

    def output(
        self, stream: Stream = "stdout", *, offset: int | None = 0, follow: bool = True
    ) -> Generator[bytes, None]:
        """Yields one stream as bytes, which is the fastest way to read much. The arguments are as for `stream`."""
        request = Request("GET", self._path + "/output", query={"stream": stream, "offset": offset, "follow": follow})
        retry = Retry()
        while True:
            try:
                with self._transport.attempt(request) as response:
                    offset = int(response.headers["Paddock-Offset"])
                    request.query["epoch"] = response.headers["Paddock-Epoch"]
                    for chunk in response.iter_bytes():
                        retry.reset()
                        offset += len(chunk)
                        yield chunk
                return
            except FAILURES as error:
                request.query["offset"] = offset
                self._transport.pause(retry, error)

    def write(self, data: str | bytes, *, close: bool = False) -> None:
        """Sends input to a command that has `stdin_open` or a terminal. `close` ends the input after it."""
        content = as_bytes(data)
        with self._writing:
            # The offset makes a retry harmless. It is asked for, since another client or a rewind may have moved it.
            asking = Request("GET", self._path, query={"max_output": 0})
            offset = (self._transport.fetch(CommandInfo, asking)).stdin_bytes
            for start in range(0, max(len(content), 1), _STDIN_CHUNK):
                end = start + _STDIN_CHUNK
                query = {"offset": offset + start, "close": close and end >= len(content)}
                body = Body.of(content[start:end])
                self._transport.send(Request("PUT", self._path + "/stdin", query=query, body=body, repeatable=True))

    def close_stdin(self) -> None:
        self.write(b"", close=True)

    def resize(self, cols: int, rows: int) -> None:
        """Sets the size of its terminal."""
        size = {"cols": cols, "rows": rows}
        self._transport.send(Request("POST", self._path + "/resize", json=size, repeatable=True))

    def signal(self, signal: str | int, *, leader_only: bool = False) -> CommandInfo:
        """Sends a signal, such as "TERM", to its whole tree."""
        # The name, since this machine's numbers may not be Linux's.
        body = {"signal": signal.name if isinstance(signal, Signals) else str(signal), "leader_only": leader_only}
        self.info = self._transport.fetch(CommandInfo, Request("POST", self._path + "/signal", json=body))
        return self.info

    def kill(self) -> CommandInfo:
        """Ends its whole tree, and returns when that has gone."""
        return self.signal("KILL")

    def _get(self, *, wait: bool, max_output: Size | None) -> CommandInfo:
        query = {"wait": wait, "max_output": max_output, "encoding": "base64"}
        self.info = self._transport.fetch(CommandInfo, Request("GET", self._path, query=query))
        return self.info
