import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type * as SDK from "@paddock-run/sdk";
import { Client } from "@paddock-run/sdk";
import { chromium } from "playwright-core";
import { serve } from "./support/servers.js";

/** Runs inside the browser page, so it cannot refer to anything else in this file. */
async function inPage(endpoint: SDK.Endpoint, sdk: typeof SDK): Promise<object> {
  const box = await sdk.Sandbox.create({ client: new sdk.Client(endpoint) });
  try {
    const command = await box.start(String.raw`printf 'one \350\252'; read; printf '\236 two' | tee half`, {
      stdinOpen: true,
    });
    const streamed = [];
    for await (const { text } of command) if (streamed.push(text) === 1) await command.write("\n");
    await box.files.write("отчёт.txt", new Blob(["from a ", "page"]).stream());
    const shell = await box.shell({ cols: 90, rows: 20 });
    await shell.write("stty size; exit\n");
    const failures = await Promise.allSettled([box.files.read("missing"), box.files.download("half", "here")]);
    return {
      streamed: streamed.join(""),
      bytes: await new Response(command.output("stdout", { offset: 8 })).text(),
      file: await box.files.readText("отчёт.txt"),
      terminal: (await shell.wait()).stdout.includes("20 90"),
      failures: failures.map((failure) => String((failure as PromiseRejectedResult).reason).split(":")[0]),
      ownOrigin: new sdk.Client().endpoint().url === Reflect.get(globalThis, "origin"),
    };
  } finally {
    await box[Symbol.asyncDispose]();
  }
}

test("a page of another origin makes a sandbox, streams a command and reads a file", async (t) => {
  // The package's files are served unbundled, so importing one of Node's built-in modules would fail.
  const root = new URL("../node_modules/@paddock-run/sdk/", import.meta.url);
  const { exports } = JSON.parse(readFileSync(new URL("package.json", root), "utf8")) as {
    exports: { ".": { browser: string } };
  };
  using site = await serve(({ url = "" }, response) => {
    const script = url.endsWith(".js");
    response.setHeader("Content-Type", script ? "text/javascript" : "text/html");
    response.end(script ? readFileSync(new URL(`.${url}`, root)) : "<!doctype html><title>Test</title>");
  });
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(site.url);
  const endpoint = JSON.stringify(new Client().endpoint());
  assert.deepEqual(
    await page.evaluate(`import("${exports["."].browser}").then((sdk) => (${String(inPage)})(${endpoint}, sdk))`),
    {
      streamed: "one 語 two",
      bytes: "two",
      file: "from a page",
      terminal: true,
      failures: ["NotFoundError", "InvalidRequestError"],
      ownOrigin: true,
    },
  );
});
