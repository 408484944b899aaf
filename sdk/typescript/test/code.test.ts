import assert from "node:assert/strict";
import { after, test } from "node:test";
import { inspect } from "node:util";
import { CellFailedError, NotFoundError, Sandbox } from "@paddock-run/sdk";
import { all, assertFails } from "./support/setup.js";

const box = await Sandbox.create({ template: "code" });
after(() => box.delete());

function shown(value: unknown): Record<string, string | undefined> {
  return (value as Record<symbol, () => Record<string, string>>)[Symbol.for("Jupyter.display")]?.() ?? {};
}

test("cells keep their state, and a failure is a result", async () => {
  await box.code("k = 0");
  for (let i = 1; i <= 3; i++) assert.equal((await box.code("k += 1; k")).text, String(i));
  const failed = await box.code("print('before'); 1 / 0");
  assert.deepEqual(
    [failed.ok, failed.error?.name, failed.stdout, failed.value],
    [false, "ZeroDivisionError", "before\n", undefined],
  );
  assert.match(inspect(failed), /^before\n.*ZeroDivisionError/s);
  const error = await assertFails(box.code("1 / 0", { check: true }), CellFailedError, "cell_failed");
  assert.match(error.message, /ZeroDivisionError: division by zero/);
});

test("a table has its odd values, and JSON keeps its keys", async () => {
  const frame = await box.code(`import pandas as p; p.DataFrame({"my_v": [2.5, float("nan"), float("-inf")]})`);
  assert.deepEqual(
    [frame.tables[0]?.rows, frame.tables[0]?.totalRows, frame.stderr],
    [[[2.5], ["NaN"], ["-Infinity"]], 3, ""],
  );
  const text = `{"snake_case": {"created_at": "2026-01-01T00:00:00Z", "png": "x", "__proto__": {"a_b": 1}}}`;
  const { value } = await box.code(`from IPython.display import JSON; JSON(${text})`);
  assert.deepEqual(value?.json, JSON.parse(text));
});

test("outputs stream in order, and a chart is an image and data", async () => {
  const seen: string[] = [];
  const cell = await box.code(
    "import matplotlib.pyplot as plt, sys; print('語'); plt.bar(['a', 'b'], [1, 2]); plt.show(); print('e', file=sys.stderr); 5",
    {
      onStdout: (text) => seen.push(text.trim()),
      onStderr: (text) => seen.push(text.trim()),
      onResult: (result) => seen.push(result.png ? "png" : String(result)),
    },
  );
  assert.deepEqual(seen.filter(Boolean), ["語", "png", "e", "5"]);
  const png = Buffer.from(cell.images[0] ?? []);
  assert.equal(png.toString("latin1", 1, 4), "PNG");
  assert.deepEqual(cell.charts[0]?.x.tickLabels, ["a", "b"]);
  assert.equal(shown(cell.results[0])["image/png"], png.toString("base64"));
  assert.ok(shown(cell)["text/html"]?.includes(`<img src="data:image/png;base64,${png.toString("base64")}">`));
});

test("a cell is followed and interrupted from another handle", async () => {
  const { id } = await box.startCode("import time; print('in', flush=True); time.sleep(600)");
  for await (const output of box.cell(id)) if (output.type === "stdout") break;
  assert.equal((await box.cell(id).info()).state, "running");
  assert.equal((await box.cell(id).interrupt()).error?.name, "Interrupted");
  assert.equal((await box.cell(id).wait()).stdout, "in\n");
  assert.equal((await all(box.cell(id)))[0]?.type, "stdout");
});

test("a context has its own state until it is restarted or deleted", async () => {
  const { id } = await box.contexts.create({ name: "web", language: "javascript", env: { my_key: "v" } });
  assert.equal((await box.code("globalThis.mark = process.env.my_key.length", { context: "web" })).text, "1");
  assert.equal((await box.contexts.list()).find(({ name }) => name === "web")?.cells, 1);
  await box.contexts.restart("web");
  assert.match((await box.code("typeof mark", { context: id })).text ?? "", /undefined/);
  await box.contexts.delete(id);
  await assertFails(box.contexts.restart("web"), NotFoundError, "context_not_found");
});

test("a shell that has exited is replaced", async () => {
  const bash = { language: "bash" };
  assert.equal((await box.code("wc -l <<END\none\nEND", bash)).stdout, "1\n");
  assert.equal((await box.code("touch kept; exit 5", bash)).exitCode, 5);
  assert.equal((await box.code("ls kept", bash)).stdout, "kept\n");
});

test("sandbox output cannot run scripts in a notebook or control a terminal", async () => {
  const cell = await box.code(String.raw`
from IPython.display import HTML, SVG, Markdown, display
import pandas
evil = '"><script>alert(1)</script>'
print(evil + '\x1b]0;title\x07')
display(HTML(evil), Markdown(evil), SVG('<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'), pandas.DataFrame({evil: [evil]}))
raise ValueError(evil)`);
  assert.equal(cell.results.length, 4);
  for (const bundle of [cell, ...cell.results].map(shown)) {
    assert.deepEqual(Object.keys(bundle), ["text/plain", "text/html"]);
    assert.doesNotMatch(bundle["text/html"] ?? "", /<script|<svg/);
  }
  assert.match(
    shown(cell)["text/html"] ?? "",
    /<iframe sandbox="" .*<img src="data:image\/svg\+xml.*<table>.*ValueError/s,
  );
  assert.ok(inspect(cell).includes(String.raw`\x1b]0;title\x07`) && !inspect(cell).includes("\x1b"));
});
