// Every value that goes to or comes from a vendor has the vendor's own type, so tsc checks the formats.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import type Anthropic from "@anthropic-ai/sdk";
import { InvalidRequestError, Sandbox, Toolbox } from "@paddock-run/sdk";
import type OpenAI from "openai";
import { assertFails, until } from "./support/setup.js";

const box = await Sandbox.create();
after(() => box.delete());
const toolbox = new Toolbox(box);

const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
await box.files.write("dot.png", Buffer.from(png, "base64"));

test("Chat Completions: each call gets a message, and images follow them all", async () => {
  const tools: OpenAI.ChatCompletionFunctionTool[] = await toolbox.definitions("openai-chat");
  const edit = tools.find((tool) => tool.function.name === "edit_file");
  assert.ok("old_text" in (edit?.function.parameters?.properties as object));
  const calls = [
    ["read_file", `{"path": "dot.png"}`],
    ["run_command", `{"command": "echo $((6 * 7))"}`],
    ["run_command", `{"command": "echo`],
    ["..", "{}"],
    ["list_files", ""],
  ] as const;
  const message: OpenAI.ChatCompletionMessage = {
    role: "assistant",
    content: null,
    refusal: null,
    tool_calls: calls.map(([name, text], i) => ({
      id: `c${i}`,
      type: "function",
      function: { name, arguments: text },
    })),
  };
  const answers: OpenAI.ChatCompletionMessageParam[] = await toolbox.dispatch(message);
  assert.deepEqual(
    answers.map((answer) => (answer.role === "tool" ? answer.tool_call_id : answer.role)),
    ["c0", "c1", "c2", "c3", "c4", "user"],
  );
  const patterns = [/Image 1 follows/, /42/, /JSON/, /no tool/, /dot\.png/, /"url":"data:image\/png;base64,iVBOR/];
  patterns.forEach((pattern, i) => assert.match(JSON.stringify(answers[i]?.content), pattern));
  assert.deepEqual(await toolbox.dispatch({ ...message, tool_calls: undefined }), []);
});

test("Responses: a call's output holds its image", async () => {
  const tools: OpenAI.Responses.Tool[] = await toolbox.definitions("openai-responses");
  assert.ok(tools.some((tool) => tool.type === "function" && tool.name === "read_file" && tool.strict === false));
  const response: Pick<OpenAI.Responses.Response, "output"> = {
    output: [
      { type: "reasoning", id: "r", summary: [] },
      { type: "function_call", id: "item", call_id: "c", name: "read_file", arguments: `{"path": "dot.png"}` },
    ],
  };
  const items: OpenAI.Responses.ResponseInputItem[] = await toolbox.dispatch(response);
  assert.equal(items.length, 1);
  assert.match(
    JSON.stringify(items[0]),
    /^{"type":"function_call_output","call_id":"c",.*"type":"input_image","image_url":"data:image\/png;base64,iVBOR/,
  );
});

test("Anthropic: one message answers all calls, in order, and marks mistakes", async () => {
  const tools: Anthropic.Tool[] = await toolbox.definitions("anthropic");
  assert.deepEqual(tools.find(({ name }) => name === "run_code")?.input_schema.required, ["code"]);
  const use = (name: string, input: object): object => ({ type: "tool_use", id: name, name, input });
  const content = [
    { type: "text", text: "Let me see." },
    use("write_file", { path: "a.txt", content: "one" }),
    use("edit_file", { path: "a.txt", old_text: "one", new_text: "two" }),
    use("list_files", { path: "missing" }),
    use("read_file", { path: "dot.png" }),
  ];
  const answers = await toolbox.dispatch({ role: "assistant", content } as Anthropic.Message);
  assert.equal((answers satisfies Anthropic.MessageParam[]).length, 1);
  const results = answers[0]?.content ?? [];
  assert.deepEqual(
    results.map((result) => [result.tool_use_id, result.is_error]),
    [
      ["write_file", false],
      ["edit_file", false],
      ["list_files", true],
      ["read_file", false],
    ],
  );
  assert.deepEqual(results[3]?.content.at(-1), {
    type: "image",
    source: { type: "base64", media_type: "image/png", data: png },
  });
  assert.equal(await box.files.readText("a.txt"), "two");
  assert.deepEqual(await toolbox.dispatch({ content: [{ type: "text" }] }), []);
  await assertFails(toolbox.dispatch({}), InvalidRequestError, "invalid_request");
});

test("a tool that is not offered is not run", async () => {
  const reading = new Toolbox(box, { readOnly: true });
  assert.equal((await reading.call("run_command", { command: "touch ran" })).isError, true);
  assert.deepEqual([await box.files.exists("ran"), (await reading.call("list_files")).isError], [false, false]);
  assert.deepEqual(
    (await new Toolbox(box, { only: ["fork"] }).tools()).map(({ name }) => name),
    ["fork"],
  );
  await assertFails(new Toolbox(box, { only: ["frok"] }).tools(), InvalidRequestError, "invalid_request");
});

test("with stopOnDisconnect, an abort kills the command", async () => {
  const controller = new AbortController();
  const call = toolbox.call(
    "run_command",
    { command: "sleep 600" },
    { signal: controller.signal, stopOnDisconnect: true },
  );
  const { id } = await until(async () => (await box.commands()).find(({ state }) => state === "running"));
  controller.abort();
  await assert.rejects(call, { name: "AbortError" });
  assert.equal((await box.command(id).wait()).ok, false);
});

test("a toolbox creates one sandbox on first use, and deletes only that and the model's forks", async () => {
  const labels = { test: "toolbox" };
  {
    await using own = new Toolbox({ template: "base", labels });
    await own.definitions("anthropic");
    assert.equal((await Sandbox.list({ labels })).length, 0);
    await Promise.all([own.call("list_files"), own.call("list_files")]);
    assert.equal((await Sandbox.list({ labels })).length, 1);
  }
  assert.equal((await Sandbox.list({ labels })).length, 0);

  const { forks } = await toolbox.call("fork", { count: 2 });
  const [fork, kept] = toolbox.forks;
  assert.deepEqual(forks, [fork?.id, kept?.keep().id]);
  await toolbox.close();
  assert.deepEqual((await kept?.refresh())?.labels, {}); // without the label, the fork outlives its parent
  await kept?.delete();
  await assert.rejects(async () => fork?.refresh(), { code: "sandbox_not_found" });
  assert.ok((await box.run("true")).ok);
});
