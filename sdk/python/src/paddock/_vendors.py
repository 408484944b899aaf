"""Converts tools and tool calls for Anthropic's Messages API and OpenAI's Chat Completions and Responses APIs."""

import base64
import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from .models import Tool, ToolContent, ToolResult
from .options import ToolFormat

Message = dict[str, Any]

_NO_OUTPUT = "(no output)"


class Call(NamedTuple):
    format: ToolFormat
    id: str
    name: str
    arguments: Any


def define(format: ToolFormat, tools: Iterable[Tool]) -> list[Message]:
    if format not in get_args(ToolFormat):
        raise ValueError(f"unknown format {format!r}; use one of {', '.join(get_args(ToolFormat))}")
    return [_definition(format, tool) for tool in tools]


def _definition(format: ToolFormat, tool: Tool) -> Message:
    about = {"name": tool.name, "description": tool.description}
    schema = copy.deepcopy(tool.input_schema)
    if format == "anthropic":
        return {**about, "input_schema": schema}
    if format == "openai-chat":
        return {"type": "function", "function": {**about, "parameters": schema}}
    # Strict mode, which is the default in the Responses API, would make every argument required.
    return {"type": "function", **about, "parameters": schema, "strict": False}


def read_calls(reply: object) -> list[Call]:
    if isinstance(reply, str | bytes):
        return []
    kind = _get(reply, "type")
    if kind == "tool_use":
        return [Call("anthropic", _get(reply, "id"), _get(reply, "name"), _get(reply, "input"))]
    if kind == "function_call":
        return [Call("openai-responses", _get(reply, "call_id"), _get(reply, "name"), _get(reply, "arguments"))]
    if function := _get(reply, "function"):
        return [Call("openai-chat", _get(reply, "id"), _get(function, "name"), _get(function, "arguments"))]
    if choices := _get(reply, "choices"):
        return read_calls(_get(choices[0], "message"))
    inner = (
        reply
        if isinstance(reply, Sequence)
        else _get(reply, "tool_calls") or _get(reply, "output") or _get(reply, "content")
    )
    return [call for part in inner for call in read_calls(part)] if isinstance(inner, Sequence) else []


def _get(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def write_results(done: Sequence[tuple[Call, ToolResult]]) -> list[Message]:
    if not done:
        return []
    format = done[0][0].format
    if format == "anthropic":
        return [{"role": "user", "content": [_anthropic_result(call, result) for call, result in done]}]
    if format == "openai-responses":
        return [_responses_result(call, result) for call, result in done]
    messages = [{"role": "tool", "tool_call_id": call.id, "content": _text(result)} for call, result in done]
    # In Chat Completions a tool message can hold only text, and nothing may come between the tool messages that answer
    # one reply. So the images follow in a user message.
    images = [
        part
        for call, result in done
        for image in _images(result)
        for part in (
            {"type": "text", "text": f"An image from the tool call {call.id}, and not from the user:"},
            {"type": "image_url", "image_url": {"url": _url(image)}},
        )
    ]
    return [*messages, {"role": "user", "content": images}] if images else [*messages]


def _anthropic_result(call: Call, result: ToolResult) -> Message:
    content: list[Message] = []
    for part in result.content:
        if part.type == "image":
            content.append(
                {"type": "image", "source": {"type": "base64", "media_type": part.mime_type, "data": _base64(part)}}
            )
        elif part.text and part.text.strip():  # Anthropic's API rejects a blank text block
            content.append({"type": "text", "text": part.text})
    content = content or [{"type": "text", "text": _NO_OUTPUT}]
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": result.is_error}


def _responses_result(call: Call, result: ToolResult) -> Message:
    images = [{"type": "input_image", "image_url": _url(image)} for image in _images(result)]
    output = [{"type": "input_text", "text": _text(result)}, *images] if images else _text(result)
    return {"type": "function_call_output", "call_id": call.id, "output": output}


def _text(result: ToolResult) -> str:
    """Returns a result as text. OpenAI's formats have no error flag, so an error is marked in the text."""
    text = result.text or ("(an image follows)" if _images(result) else _NO_OUTPUT)
    return f"Error: {text}" if result.is_error else text


def _images(result: ToolResult) -> list[ToolContent]:
    return [part for part in result.content if part.type == "image"]


def _base64(image: ToolContent) -> str:
    return base64.b64encode(image.data or b"").decode()


def _url(image: ToolContent) -> str:
    return f"data:{image.mime_type};base64,{_base64(image)}"
