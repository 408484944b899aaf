import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import * as sdk from "@paddock-run/sdk";

function node(...args: string[]): unknown {
  return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" }));
}

test("require gives the same names, and finds the server", () => {
  const script = `const sdk = require("@paddock-run/sdk");
    new sdk.Client().me().then((me) => console.log(JSON.stringify([Object.keys(sdk).sort(), me.team.name])))`;
  assert.deepEqual(node("--input-type=commonjs", "-e", script), [Object.keys(sdk), "default"]);
});

test("it works where fetch's dispatcher is hidden, as under Jest", () => {
  const script = `new Headers();
    const hidden = Object.getOwnPropertySymbols(globalThis).filter((key) => key.description.startsWith("undici"));
    const { get } = Reflect;
    Reflect.get = (target, key, ...rest) => (hidden.includes(key) ? undefined : get(target, key, ...rest));
    new (require("@paddock-run/sdk").Client)().me().then((me) => console.log(JSON.stringify([hidden.length > 0, me.team.name])))`;
  assert.deepEqual(node("--input-type=commonjs", "-e", script), [true, "default"]);
});

test("the portable entry point works from the variables, as in a worker", () => {
  const { url, apiKey } = new sdk.Client().endpoint();
  const script = `Object.assign(process.env, ${JSON.stringify({ PADDOCK_URL: url, PADDOCK_API_KEY: apiKey })});
    const { Client } = await import("@paddock-run/sdk");
    const client = new Client();
    const refusal = await client.volumes.files("any").upload(".", ".").catch((error) => error.detail);
    console.log(JSON.stringify([(await client.me()).team.name, refusal]))`;
  assert.deepEqual(node("--conditions=browser", "--input-type=module", "-e", script), ["default", "upload needs Node"]);
});
