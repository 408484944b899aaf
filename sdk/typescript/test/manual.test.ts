import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { agentProgram, harness } from "./support/agent.js";
import { firstText, type Script, scriptedModel } from "./support/model.js";
import { runProgram } from "./support/programs.js";

function* reader(): Script {
  yield firstText(yield ["run_code", { code: "print('Month', df.month[df.revenue.idxmax()])" }]);
}

/** Replaces each real coding agent with the test agent, and each prompt with instructions for the test agent. */
function withTestAgent(code: string): string {
  return code
    .replace(/harness: "[^"]*"/g, `harness: "${harness}"`)
    .replace(/^(.* (\w+)\.prompt\()"[^"]*"/gm, (_, call: string, box: string) => {
      const install = `await ${box}.files.write("agent.py", ${JSON.stringify(agentProgram)});`;
      return `${install}\n${call}"edit fixed.txt yes\\nask echo Fixed"`;
    });
}

test("the manual's blocks run, each in the scope of the first", async () => {
  const blocks = [...readFileSync("docs/typescript-sdk.md", "utf8").matchAll(/^```ts\n(.*?)^```/gms)].map(
    ([, code = ""]) => withTestAgent(code),
  );
  const imports = /^import .*\n/gm;
  const scoped = blocks.map((code) => code.replace(imports, "")).map((code, i) => (i === 0 ? code : `{\n${code}}\n`));
  writeFileSync("manual.mts", [...(blocks.join("").match(imports) ?? []), ...scoped].join(""));
  using model = await scriptedModel(reader());
  const { stdout } = await runProgram("manual.mts", [], model.env);
  assert.match(stdout, /^3 sales.csv\n.*apple\npear.*30 100.*300.*print\('hi'\).*'removed'.*paddock_token.*Month 2/s);
  assert.match(stdout, /Fixed.*completed.*fixed\.txt.*sum passed 1.*\{ passed: 1 \}.*completed 0.*cpu=1\/h/s);
});
