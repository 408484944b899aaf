import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { after, test } from "node:test";
import { inspect } from "node:util";
import { CommandFailedError, ConflictError, InvalidRequestError, Sandbox } from "@paddock-run/sdk";
import { all, outputUntil, assertFails } from "./support/setup.js";

const box = await Sandbox.create({ env: { from_sandbox: "a", fromSandbox: "b" } });
after(() => box.delete());

test("a script runs under bash, and arguments pass as they are", async () => {
  const result = await box.run("echo $from_sandbox $fromSandbox $MY_var $PWD $(id -un); cat; echo oops >&2", {
    env: { MY_var: "c", unset: undefined },
    cwd: "/tmp",
    user: "root",
    stdin: "in\n",
  });
  assert.deepEqual(
    [result.stdout, result.stderr, result.exitCode, result.ok],
    ["a b c /tmp root\nin\n", "oops\n", 0, true],
  );
  assert.ok(result.endedAt >= result.startedAt && result.startedAt instanceof Date);
  assert.equal((await box.run(["printf", "%s|", "$HOME", "a b", "'; id"])).stdout, "$HOME|a b|'; id|");
  assert.equal((await box.run("sort; echo finished")).stdout, "finished\n");
  assert.equal((await box.run("sleep 600 & echo launched")).stdout, "launched\n");
});

test("a failed command throws only with check", async () => {
  const missing = await box.run("no_such_tool_42 --help");
  assert.equal(missing.exitCode, 127);
  assert.match(inspect(missing), /no_such_tool_42.*\n\[exit code 127\]$/s);
  const error = await assertFails(
    box.run("echo why >&2; exit 3", { check: true }),
    CommandFailedError,
    "command_failed",
  );
  assert.match(error.message, /exited with 3: why/);
  assert.equal(error.result.exitCode, 3);
  await assertFails(box.run("exit 3", { check: true, onStdout: String }), CommandFailedError, "command_failed");
  const late = await box.run("sleep 600", { timeout: "50ms" });
  assert.deepEqual([late.exitCode, late.timedOut], [124, true]);
});

test("text is whole across chunks, and bytes are exact", async () => {
  let streamed = "";
  const long = await box.run(`printf a; yes 語 | head -n 100000 | tr -d '\\n'`, {
    onStdout: (text) => (streamed += text),
  });
  assert.equal(streamed, `a${"語".repeat(100_000)}`);
  assert.deepEqual([long.stdout, long.stdoutBytes], [streamed, 300_001]);

  const bad = await box.run(String.raw`printf 'ok\377\376end'`);
  assert.equal(bad.stdout, "ok\ufffd\ufffdend");
  assert.equal(Buffer.from(bad.rawStdout).toString("latin1"), "ok\xff\xfeend");

  const marked = await box.start(String.raw`printf '\357\273\277x\350\252'`);
  assert.equal((await all(marked)).map(({ text }) => text).join(""), "\ufeffx\ufffd");

  const capped = await box.run("printf 語語; exit 4", { maxOutput: 4 });
  assert.deepEqual([capped.stdout, capped.truncated, capped.exitCode], ["語", true, 4]);
});

test("a character that is written in two halves comes as one", async () => {
  const command = await box.start(String.raw`printf '\350\252'; read; printf '\236'`, { stdinOpen: true });
  const texts = [];
  for await (const { text } of command) if (texts.push(text) === 1) await command.write("\n");
  assert.deepEqual(texts, ["", "語"]);
});

test("50 MB come whole as a stream and as a file, and the result says that it is cut", async () => {
  const count = async (chunks: AsyncIterable<Uint8Array>): Promise<number> =>
    (await all(chunks)).reduce((n, chunk) => n + chunk.length, 0);
  const command = await box.start("yes abcdefg | head -c 50000000 | tee big");
  assert.equal(await count(command.output()), 50_000_000);
  assert.equal(await count(await box.files.stream("big")), 50_000_000);
  const result = await command.wait();
  assert.deepEqual([result.truncated, result.exitCode, result.stdout.length], [true, 0, 1 << 20]);
  assert.equal(await new Response(command.output("stdout", { offset: 49_999_996 })).text(), "efg\n");
  await box.files.remove("big");
});

test("writes keep their order without being awaited, after any first input", async () => {
  const first = "x".repeat(300_000); // more than a pipe holds, so the server has not counted it yet
  const command = await box.start("until [ -e go ]; do sleep 0.01; done; cat", { stdin: first, stdinOpen: true });
  const lines = [...Array.from({ length: 200 }, (_, i) => `${i}\n`), "y".repeat(2_500_000)];
  const writes = [...lines.map((line) => command.write(line)), command.closeStdin()];
  await box.files.write("go", "");
  await Promise.all(writes);
  assert.ok((await command.wait({ maxOutput: "4m" })).stdout === first + lines.join(""));
  await assertFails(command.write("more"), ConflictError, "command_ended");
});

test("two handles can take turns at one stdin", async () => {
  const one = await box.start(["cat"], { stdinOpen: true });
  const other = box.command(one.id);
  for (const [i, handle] of [one, other, one, other].entries()) await handle.write(String(i));
  await other.closeStdin();
  assert.equal((await one.wait()).stdout, "0123");
});

test("a terminal is typed at and resized", async () => {
  const shell = await box.shell({ cols: 100, rows: 30 });
  await shell.write("stty size; read; stty size; exit 7\n");
  await outputUntil(shell, /30 100/);
  // Resize while `read` is running. At a prompt, readline could write the old size back.
  await shell.resize({ cols: 120, rows: 40 });
  await shell.write("\n");
  const result = await shell.wait();
  assert.match(result.stdout, /40 120/);
  assert.deepEqual([result.exitCode, result.terminal], [7, true]);
});

test("a command is listed, read so far, signalled and killed", async () => {
  const command = await box.start("trap 'echo caught' USR1; echo ready; while :; do sleep 0.05; done", {
    background: true,
  });
  await outputUntil(command, /ready/);
  assert.equal((await box.commands()).find(({ id }) => id === command.id)?.state, "running");
  assert.ok((await box.processes()).some((process) => process.command === command.id));
  const sofar = await all(command.stream({ follow: false, from: { stdout: 2 } }));
  assert.equal(sofar.map(({ text }) => text).join(""), "ady\n");
  await command.signal("USR1", { leaderOnly: true });
  await outputUntil(command, /caught/);
  await command.kill();
  assert.equal((await command.wait()).exitCode, 137);
  assert.equal((await all(command.stream({ from: "oldest" })))[0]?.stream, "stdout");
});

test("an abort stops the waiting with its reason, and not the command", async () => {
  const command = await box.start("echo ready; sleep 600");
  const [controller, reason] = [new AbortController(), new Error("enough")];
  const { signal } = controller;
  const waits = [
    command.wait({ signal }),
    all(command.output("stdout", { signal })),
    command.wait({ signal, onStdout: () => controller.abort(reason) }),
  ];
  assert.deepEqual(await Promise.allSettled(waits), Array(3).fill({ status: "rejected", reason }));
  await assert.rejects(box.run("touch ran", { signal }), reason);
  assert.equal(await box.files.exists("ran"), false);
  assert.equal((await command.info()).state, "running");

  const quiet = command.output("stderr").getReader();
  const read = quiet.read();
  await quiet.cancel();
  assert.equal((await read).done, true);
  await command.kill();
});

test("a long-lived signal accumulates no listeners, and a callback's error rejects the call", async () => {
  const { signal } = new AbortController();
  await box.run("echo hi", { signal, onStdout: String });
  await all(await box.files.stream("/etc/hostname", { signal }));
  assert.equal(getEventListeners(signal, "abort").length, 0);
  const mine = new TypeError("mine");
  await assert.rejects(box.run("echo hi", { onStdout: () => Promise.reject(mine) }), mine);
});

test("values that JSON would alter are refused", async () => {
  await assertFails(box.run("echo \ud83c"), InvalidRequestError, "invalid_request");
  await assertFails(box.run("true", { timeout: NaN }), InvalidRequestError, "invalid_request");
  await assertFails(box.run("true", { env: new Map([["A", "b"]]) as never }), InvalidRequestError, "invalid_request");
  assert.match(
    (await assertFails(box.run("true", { timeoutMs: 5 } as object), InvalidRequestError, "invalid_request")).message,
    /timeout_ms/,
  );
});
