import assert from "node:assert/strict";
import { test } from "node:test";
import { Sandbox, TimeoutError } from "@e2b/code-interpreter";
import "./support.mjs";

test("cells, charts and contexts", async () => {
  const box = await Sandbox.create();
  const printed = [];
  await box.runCode("x = 41; print('hi')", { onStdout: (message) => void printed.push(message.line) });
  assert.equal(printed.join(""), "hi\n");
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  assert.equal((await box.runCode("const n: number = 2; n * 3", { language: "ts" })).text, "6");
  await assert.rejects(box.runCode("import time; time.sleep(600)", { timeoutMs: 1000 }), TimeoutError);

  const drawn = await box.runCode("import matplotlib.pyplot as plt; plt.plot([1, 2], [3, x], label='up'); plt.show()");
  const [{ chart, png }] = drawn.results;
  assert.deepEqual([chart.type, JSON.stringify(chart.elements[0].points)], ["line", "[[1,3],[2,41]]"]);
  assert.equal(Buffer.from(png, "base64").toString("latin1", 1, 4), "PNG");

  const context = await box.createCodeContext({ language: "javascript", cwd: "/tmp" });
  assert.equal((await box.runCode("let y = process.cwd(); y", { context })).text, "/tmp");
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("y", { context })).error.name, "ReferenceError");
  await box.removeCodeContext(context);
  assert.ok(!(await box.listCodeContexts()).some((c) => c.id === context.id));
});
