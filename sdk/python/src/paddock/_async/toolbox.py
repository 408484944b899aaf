"""Gives a model a sandbox."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._body import Body
from .._fields import create_fields
from .._request import Request, encode_json, segment, string_list
from .._vendors import define, read_calls, write_results
from ..models import Tool, ToolContent, ToolResult
from ..options import CreateOptions, ToolFormat
from . import runtime
from .client import AsyncClient
from .sandbox import AsyncSandbox, AsyncSandboxes, delete_made
from .transport import AsyncTransport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncToolbox:
    """Gives a model a sandbox, as tools in its vendor's format. The server defines the tools and does their work.

    It wraps `sandbox`, or else makes one at its first call, from `template` and the options of a create. `only` and
    `read_only` narrow the tools, and a call to any other is refused. Leaving a `with` block deletes the forks that the
    model made, and the sandbox if the toolbox made it.

    A command or cell outlives a broken connection, and its call is retried. With `stop_on_disconnect` it is stopped
    then, and so also when the call is interrupted.
    """

    def __init__(
        self,
        sandbox: AsyncSandbox | None = None,
        *,
        only: Sequence[str] | None = None,
        read_only: bool = False,
        stop_on_disconnect: bool = False,
        client: AsyncClient | None = None,
        template: str | None = None,
        **options: "Unpack[CreateOptions]",
    ) -> None:
        if sandbox is not None and not isinstance(sandbox, AsyncSandbox):
            raise TypeError(f"{sandbox!r} is no AsyncSandbox; pass one, or name a template with template=")
        if sandbox and (client or template or options):
            raise TypeError("the toolbox has a sandbox, and options for making one; give only one of them")
        if not template and not options.get("from_snapshot"):
            template = "code"
        create_fields(template, options)  # a wrong option is found now, and not in the middle of a conversation
        owner = sandbox or client
        self._transport = owner._transport if owner else AsyncTransport.default()
        self._sandboxes = AsyncSandboxes(self._transport, "/v1/sandboxes")
        self._given = self._sandbox = sandbox
        self._template, self._options = template, options
        self._only, self._read_only = string_list(only), read_only
        self._query = {"stop_on_disconnect": stop_on_disconnect}
        self._tools: list[Tool] | None = None
        self._making = runtime.Lock()
        self.forks: list[AsyncSandbox] = []
        """The sandboxes that the model has made. `keep` saves one."""

    async def __aenter__(self) -> "AsyncToolbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        await runtime.finish(self.close)

    async def close(self) -> None:
        """Deletes the forks that the model made, and the sandbox if the toolbox made it."""
        async with self._making:
            await delete_made([self._sandbox, *self.forks] if self._sandbox and not self._given else self.forks)
            self._sandbox, self.forks = self._given, []

    async def sandbox(self) -> AsyncSandbox:
        """Returns its sandbox, and makes that if there is none yet."""
        async with self._making:
            if self._sandbox is None:
                self._sandbox = await self._sandboxes.create(self._template, **self._options)
            return self._sandbox

    async def tools(self) -> list[Tool]:
        """Describes the tools that it offers."""
        if self._tools is None:
            tools = {tool.name: tool for tool in await self._transport.items(Tool, "/v1/tools")}
            if unknown := [name for name in self._only or () if name not in tools]:
                raise ValueError(f"there is no tool {unknown[0]!r}; choose from {', '.join(tools)}")
            named = tools if self._only is None else dict.fromkeys(self._only)
            self._tools = [tools[name] for name in named if tools[name].read_only or not self._read_only]
        return [*self._tools]

    async def definitions(self, format: ToolFormat) -> list[Any]:
        """Returns what a request to the model takes as `tools`."""
        return define(format, await self.tools())

    async def dispatch(self, reply: object) -> list[Any]:
        """Runs the tool calls in a model's reply, in order, and returns the messages to append after it.

        `reply` is a response, a message, a list of blocks or calls, or one call, as dicts or as a vendor's objects.
        The messages are in its format. There are none if it has no call, which is how a conversation ends.
        """
        return write_results([(call, await self.call(call.name, call.arguments)) for call in read_calls(reply)])

    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Runs one tool, with its arguments as a mapping or as JSON. A model's mistake is a result with `is_error`."""
        offered = [tool.name for tool in await self.tools()]
        if name not in offered:
            return _mistake(f"There is no tool {str(name)[:100]!r}. Use one of {', '.join(offered)}.")
        try:
            body = _encode(arguments)
        except (ValueError, RecursionError) as error:
            return _mistake(f"The arguments are not a JSON object: {error}. Call {name} again with valid JSON.")
        box = await self.sandbox()
        path = f"{box._path}/tools{segment(name)}"
        request = Request(
            "POST", path, query=self._query, body=Body.of(body), headers={"Content-Type": "application/json"}
        )
        result = await self._transport.fetch(ToolResult, request)
        for fork in result.forks:
            self.forks.append(made := await self._sandboxes.get(fork))
            made.created = True
            box._forks.append(made)
        return result


def _encode(arguments: object) -> bytes:
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}")
    if arguments is not None and not isinstance(arguments, Mapping):
        raise ValueError(f"they are a {type(arguments).__name__}")
    return encode_json(arguments or {})


def _mistake(text: str) -> ToolResult:
    return ToolResult(content=[ToolContent(type="text", text=text)], is_error=True)
