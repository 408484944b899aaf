import base64
import json

import pytest
from anthropic.types import Message, MessageParam, ToolParam
from openai.types.chat import ChatCompletion, ChatCompletionFunctionToolParam, ChatCompletionMessageParam
from openai.types.responses import FunctionToolParam, ResponseFunctionToolCall
from openai.types.responses.response_input_param import FunctionCallOutput
from pydantic import TypeAdapter

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
CALLS = [("read_file", {"path": "pixel.png"}), ("run_code", {"code": "6 * 7"}), ("read_file", {"path": "missing"})]


def conforms(kind, values):
    """Validates values against a vendor's own type. pydantic validates lists lazily, so this reads every list."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(each) for key, each in value.items()}
        return value if value is None or isinstance(value, str | int | float) else [read(each) for each in value]

    adapter = TypeAdapter(list[kind])
    return read(adapter.validate_python(values)) == values


@pytest.fixture
def tools(sdk, box):
    box.files.write("pixel.png", base64.b64decode(PIXEL))
    with sdk.Toolbox(box) as tools:
        yield tools


def test_anthropic(tools):
    assert conforms(ToolParam, tools.definitions("anthropic"))
    uses = [{"type": "tool_use", "id": f"c{n}", "name": name, "input": args} for n, (name, args) in enumerate(CALLS)]
    reply = Message.construct(role="assistant", type="message", content=[{"type": "text", "text": "Look"}, *uses])
    messages = tools.dispatch(reply)
    assert conforms(MessageParam, messages) and messages == tools.dispatch(uses)
    image, value, missing = messages[0]["content"]
    assert image["content"][-1]["source"] == {"type": "base64", "media_type": "image/png", "data": PIXEL}
    assert (value["tool_use_id"], value["content"][0]["text"].strip(), value["is_error"]) == ("c1", "42", False)
    assert missing["is_error"]


def test_openai_chat(tools):
    assert conforms(ChatCompletionFunctionToolParam, tools.definitions("openai-chat"))
    calls = [
        {"type": "function", "id": f"c{n}", "function": {"name": name, "arguments": json.dumps(args)}}
        for n, (name, args) in enumerate(CALLS)
    ]
    messages = tools.dispatch(
        ChatCompletion.construct(choices=[{"message": {"role": "assistant", "tool_calls": calls}}])
    )
    assert conforms(ChatCompletionMessageParam, messages) and messages == tools.dispatch(calls)
    assert [message.get("tool_call_id") for message in messages] == ["c0", "c1", "c2", None]
    assert messages[1]["content"].strip() == "42" and messages[2]["content"].startswith("Error: ")
    assert messages[3]["content"][-1]["image_url"]["url"] == "data:image/png;base64," + PIXEL


def test_openai_responses(tools):
    assert conforms(FunctionToolParam, tools.definitions("openai-responses"))
    calls = [
        ResponseFunctionToolCall(
            type="function_call", id="item", call_id=f"c{n}", name=name, arguments=json.dumps(args)
        )
        for n, (name, args) in enumerate(CALLS)
    ]
    items = tools.dispatch({"output": [{"type": "reasoning", "content": None}, *calls]})
    assert conforms(FunctionCallOutput, items) and [item["call_id"] for item in items] == ["c0", "c1", "c2"]
    assert items[0]["output"][-1] == {"type": "input_image", "image_url": "data:image/png;base64," + PIXEL}
    assert items[1]["output"].strip() == "42"


def test_a_reply_with_no_call_gives_no_message(tools):
    for reply in (
        None,
        [],
        {"role": "assistant", "content": "Done", "tool_calls": None},
        [{"type": "text", "text": "Done"}],
    ):
        assert tools.dispatch(reply) == []


def test_mistakes_go_back_to_the_model(tools):
    for arguments in '{"code": "1', "[1]", '{"code": NaN}', '{"code": "\\ud800"}', "[" * 100_000:
        result = tools.call("run_code", arguments)
        assert result.is_error and "not a JSON object" in result.text
    assert "code" in tools.call("run_code", "").text and tools.call("run_code", {"cod": "1"}).is_error
    assert "run_code" in tools.call("../pause").text
    assert not tools.call("list_files", "").is_error


def test_a_tool_that_is_not_offered_is_not_run(sdk, box, name):
    tools = sdk.Toolbox(box, only=["read_file", "write_file"], read_only=True)
    assert [tool["name"] for tool in tools.definitions("anthropic")] == ["read_file"]
    assert tools.call("write_file", {"path": name, "content": "x"}).is_error and not box.files.exists(name)
    with pytest.raises(ValueError, match="unknown tool 'run'"):
        sdk.Toolbox(box, only=["run"]).tools()


def test_a_toolbox_deletes_its_own_sandbox_and_the_model_forks(sdk, client, name):
    def alive():
        return [box.id for box in client.sandboxes.list(labels={"test": name})]

    with sdk.Toolbox(template="base", labels={"test": name}) as tools:
        assert tools.tools() and alive() == []
        box = tools.sandbox()
        with sdk.Toolbox(box) as borrowing:
            forks = borrowing.call("fork").forks
            assert alive() == [box.id, *forks] and [fork.id for fork in borrowing.forks] == forks != []
        assert alive() == [box.id]
        assert sdk.Toolbox(box).call("fork").forks == alive()[1:] != []
    assert alive() == []
