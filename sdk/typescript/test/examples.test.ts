import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { firstText, type Script, scriptedModel } from "./support/model.js";
import { runProgram } from "./support/programs.js";

function isPNG(...path: string[]): boolean {
  return readFileSync(join(...path)).toString("latin1", 1, 4) === "PNG";
}

/** A scripted model. Each step depends on the tool results of the previous step. */
function* analyst(): Script {
  const file = /\S+\.csv/.exec(firstText(yield ["list_files", {}]))?.[0];
  assert.match(firstText(yield ["run_code", `{"code": "import pan`]), /JSON/);
  const failure = firstText(
    yield [
      "run_code",
      { code: `import pandas as pd; df = pd.read_csv("${file ?? ""}"); print(list(df)); df["price"]` },
    ],
  );
  assert.match(failure, /KeyError/);
  const price = /'(\w+_price)'/.exec(failure)?.[1] ?? "";
  const code = `df["revenue"] = df.units * df.${price}; print(f"total {df.revenue.sum():.2f}")
df.groupby("region").revenue.sum().plot.bar().figure.savefig("report/regions.png")`;
  const answers = yield ["run_code", { code }];
  assert.match(JSON.stringify(answers[1]), /"role":"user".*data:image\/png;base64,iVBOR/);
  const total = /total ([\d.]+)/.exec(firstText(answers))?.[1] ?? "";
  assert.match(firstText(yield "Done."), /no report\/report.md yet/);
  yield ["write_file", { path: "report/report.md", content: `Revenue was ${total}.\n\n![By region](regions.png)\n` }];
  yield `Revenue was ${total}.`;
}

const checks: Record<string, (file: string) => Promise<void>> = {
  async "csv-agent/agent.mts"(file) {
    const csv = resolve("examples/sales-report/sales.csv");
    const rows = readFileSync(csv, "utf8").trim().split("\n").slice(1);
    const total = rows.reduce(
      (sum, row) =>
        sum +
        row
          .split(",")
          .slice(-2)
          .reduce((product, cell) => product * Number(cell), 1),
      0,
    );
    using model = await scriptedModel(analyst());
    const { stdout, cwd } = await runProgram(file, [csv, "out"], model.env);
    assert.equal(stdout, `Revenue was ${total.toFixed(2)}.\n`);
    assert.ok(readFileSync(join(cwd, "out/report.md"), "utf8").startsWith(stdout) && isPNG(cwd, "out/regions.png"));
  },
  async "typescript/quickstart.mts"(file) {
    const { stdout, cwd } = await runProgram(file);
    assert.match(stdout, /^4 sales.csv\n.*Feb +180/s);
    assert.ok(isPNG(cwd, "bar.png") && isPNG(cwd, "line.png"));
  },
  async "typescript/web-server.mts"(file) {
    const { stdout } = await runProgram(file);
    assert.equal(
      stdout,
      "At first: Hello from a sandbox\nAfter the mistake: 404\nAfter the rewind: Hello from a sandbox\n",
    );
  },
};

test("every example in TypeScript has a check", () => {
  const files = readdirSync("examples", { recursive: true, encoding: "utf8" }).filter((name) => /\.m?ts$/.test(name));
  assert.deepEqual(files.sort(), Object.keys(checks));
});

for (const [name, check] of Object.entries(checks)) test(name, () => check(`examples/${name}`));
