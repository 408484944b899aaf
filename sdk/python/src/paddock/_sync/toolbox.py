# Generated from _async/toolbox.py by generate_sync.py. DO NOT EDIT.
"""Offers a sandbox to a model as a set of tools."""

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
from .client import Client
from .sandbox import Sandbox, Sandboxes, delete_created
from .transport import Transport

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Toolbox:
    """Offers a sandbox to a model as tools, in the format of the model's vendor. The server defines and runs them.

    The toolbox uses the given `sandbox`, or else creates a sandbox on the first tool call, from `template` and the
    create options. `only` and `read_only` restrict the tools, and a call to any other tool is refused. Leaving a `with`
    block deletes the forks that the model created, and the sandbox if the toolbox created it.

    By default a command or cell survives a broken connection, and the call is retried. With `stop_on_disconnect`, the
    command or cell is stopped when the connection breaks or the call is interrupted.
    """

    def __init__(
        self,
        sandbox: Sandbox | None = None,
        *,
        only: Sequence[str] | None = None,
        read_only: bool = False,
        stop_on_disconnect: bool = False,
        client: Client | None = None,
        template: str | None = None,
        **options: "Unpack[CreateOptions]",
    ) -> None:
        if sandbox is not None and not isinstance(sandbox, Sandbox):
            raise TypeError(f"{sandbox!r} is not of type Sandbox; pass a sandbox, or name a template with template=")
        if sandbox and (client or template or options):
            raise TypeError("a toolbox takes either a sandbox or the options for creating a sandbox; pass only one")
        if not template and not options.get("from_snapshot"):
            template = "code"
        # Validate the options now, instead of in the middle of a conversation.
        create_fields(template, options)

        owner = sandbox or client
        self._transport = owner._transport if owner else Transport.default()
        self._sandboxes = Sandboxes(self._transport, "/v1/sandboxes")
        self._borrowed = sandbox
        self._sandbox = sandbox
        self._template = template
        self._options = options
        self._only = string_list(only)
        self._read_only = read_only
        self._query = {"stop_on_disconnect": stop_on_disconnect}
        self._tools: list[Tool] | None = None
        self._sandbox_lock = runtime.Lock()
        self.forks: list[Sandbox] = []
        """The sandboxes that the model has created. Call `keep` on a fork to stop the toolbox from deleting it."""

    def __enter__(self) -> "Toolbox":
        return self

    def __exit__(self, *_: object) -> None:
        runtime.run_cleanup(self.close)

    def close(self) -> None:
        """Deletes the forks that the model created, and the sandbox if the toolbox created it."""
        with self._sandbox_lock:
            owned = [self._sandbox] if self._sandbox and not self._borrowed else []
            delete_created([*owned, *self.forks])
            self._sandbox = self._borrowed
            self.forks = []

    def sandbox(self) -> Sandbox:
        """Returns the toolbox's sandbox, creating it if necessary."""
        with self._sandbox_lock:
            if self._sandbox is None:
                self._sandbox = self._sandboxes.create(self._template, **self._options)
            return self._sandbox

    def tools(self) -> list[Tool]:
        """Lists the tools that the toolbox offers."""
        if self._tools is None:
            tools = {tool.name: tool for tool in self._transport.items(Tool, "/v1/tools")}
            if unknown := [name for name in self._only or () if name not in tools]:
                raise ValueError(f"unknown tool {unknown[0]!r}; choose from {', '.join(tools)}")
            named = tools if self._only is None else dict.fromkeys(self._only)
            self._tools = [tools[name] for name in named if tools[name].read_only or not self._read_only]
        return [*self._tools]

    def definitions(self, format: ToolFormat) -> list[Any]:
        """Returns the tool definitions to pass as `tools` in a request to the model."""
        return define(format, self.tools())

    def dispatch(self, reply: object) -> list[Any]:
        """Runs the tool calls in a model's reply, in order, and returns the messages to append after that reply.

        `reply` is a response, a message, a list of blocks or calls, or one call, either as dicts or as a vendor's
        objects. The messages have the same vendor's format. If the reply has no tool calls the list is empty, which
        means that the conversation has finished.
        """
        return write_results([(call, self.call(call.name, call.arguments)) for call in read_calls(reply)])

    def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """Runs one tool, with arguments as a mapping or as JSON. A model's mistake returns a result with `is_error`."""
        offered = [tool.name for tool in self.tools()]
        if name not in offered:
            return _error_result(f"There is no tool {str(name)[:100]!r}. Use one of {', '.join(offered)}.")
        try:
            body = _encode_arguments(arguments)
        except (ValueError, RecursionError) as error:
            return _error_result(f"The arguments are not a JSON object: {error}. Call {name} again with valid JSON.")
        box = self.sandbox()
        path = f"{box._path}/tools{segment(name)}"
        request = Request(
            "POST", path, query=self._query, body=Body.of(body), headers={"Content-Type": "application/json"}
        )
        result = self._transport.fetch(ToolResult, request)
        for fork_id in result.forks:
            fork = self._sandboxes.get(fork_id)
            fork.created = True
            self.forks.append(fork)
            box._forks.append(fork)
        return result


def _encode_arguments(arguments: object) -> bytes:
    if isinstance(arguments, str):
        arguments = json.loads(arguments.strip() or "{}")
    if arguments is not None and not isinstance(arguments, Mapping):
        raise ValueError(f"they are a {type(arguments).__name__}")
    return encode_json(arguments or {})


def _error_result(text: str) -> ToolResult:
    return ToolResult(content=[ToolContent(type="text", text=text)], is_error=True)
