import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Client, ConnectionError, InvalidRequestError, LimitError, PaddockError, Sandbox } from "@paddock-run/sdk";
import { relay, serve } from "./support/servers.js";
import { all, assertFails, scratch } from "./support/setup.js";

const direct = await Sandbox.create();
after(() => direct.delete());

test("a call whose reply is lost is done once", async () => {
  using via = await relay();
  via.cutAfter = 1;
  await using box = await via.client.sandboxes.create({ name: "once", labels: { test: "once" } });
  assert.deepEqual([box.created, (await Sandbox.list({ labels: { test: "once" } })).length], [true, 1]);
  via.cutAfter = 1;
  assert.equal((await box.run("echo ran >>log; cat log")).stdout, "ran\n");
  assert.equal(via.sent.match(/POST \/v1\/sandboxes/g)?.length, 4);
});

test("streams resume after a broken connection, with nothing lost or repeated", async () => {
  using via = await relay();
  const box = await via.client.sandboxes.get(direct.id);
  const expected = Array.from({ length: 50_000 }, (_, i) => `語${i + 1}\n`).join("");
  const command = await box.start("seq -f 語%g 50000; exit 9");
  via.cutAfter = 200_001;
  let text = "";
  assert.equal((await command.wait({ onStdout: (more) => (text += more) })).exitCode, 9);
  assert.ok(text === expected && /last-event-id: /i.test(via.sent));
  via.cutAfter = 200_001;
  assert.ok((await new Response(command.output()).text()) === expected);
  assert.match(via.sent, /output\?stream=stdout&offset=[1-9]\d*&epoch=\d/);

  const cell = await box.startCode("echo one; until [ -e go ]; do sleep 0.01; done; echo two", { language: "bash" });
  text = "";
  await cell.wait({
    async onStdout(more) {
      text += more;
      via.cut();
      await direct.files.write("go", "");
    },
  });
  assert.equal(text, "one\ntwo\n");
});

test("a file that is cut off is read again, or fails as a stream", async () => {
  using via = await relay();
  const { files } = await via.client.sandboxes.get(direct.id);
  const [data, local] = [randomBytes(500_000), scratch()];
  writeFileSync(join(local, "random"), data);
  via.cutAfter = 1;
  await files.upload(local, "folder");
  via.cutAfter = 100_000;
  assert.ok(data.equals(await files.read("folder/random")));
  via.cutAfter = 100_000;
  await files.download("folder", join(local, "back"));
  assert.ok(data.equals(readFileSync(join(local, "back/random"))));
  via.cutAfter = 100_000;
  await assertFails(files.stream("folder/random").then(all), ConnectionError, "connection_failed");
  via.cutAfter = 1;
  await assertFails(files.write("spent", new Blob([data]).stream()), ConnectionError, "connection_failed");
});

test("without retries a broken stream is an error, and never an exit", async () => {
  using via = await relay({ retryFor: 0 });
  const command = await (
    await via.client.sandboxes.get(direct.id)
  ).start("echo one; read; exit 9", { stdinOpen: true });
  await assertFails(command.wait({ onStdout: () => via.cut() }), ConnectionError, "connection_failed");
  await direct.command(command.id).write("\n");
  assert.equal((await direct.command(command.id).wait()).exitCode, 9);
});

test("Node's timeouts do not end a call that waits", async (t) => {
  const key = Symbol.for(`undici.globalDispatcher.${parseInt(process.versions.undici ?? "") >= 8 ? 2 : 1}`);
  const usual = Reflect.get(globalThis, key) as object;
  Reflect.set(globalThis, key, Reflect.construct(usual.constructor, [{ headersTimeout: 1, bodyTimeout: 1 }]));
  t.after(() => Reflect.set(globalThis, key, usual));

  const box = await new Client({ retryFor: 0 }).sandboxes.get(direct.id);
  const command = await box.start("read; echo done", { stdinOpen: true });
  const waits = Promise.all([command.wait(), new Response(command.output()).text()]);
  // Wait until plain fetch has timed out, both on a reply that never starts and on a reply that never ends.
  using silent = await serve((request, response) => request.url === "/body" && response.flushHeaders());
  await Promise.all([assert.rejects(fetch(silent.url)), assert.rejects((await fetch(`${silent.url}/body`)).text())]);
  await command.write("\n");
  const [result, text] = await waits;
  assert.deepEqual([result.stdout, text], ["done\n", "done\n"]);
});

test("a proxy that cuts off long calls does not use up the retry window, while the server answers", async () => {
  let [cuts, probed] = [0, (): void => undefined];
  const client = new Client({
    url: "http://127.0.0.1:1",
    apiKey: "dummy",
    retryFor: 0.06,
    async fetch(url) {
      if (url.endsWith("/v1/me")) probed();
      else if (cuts++ < 4) {
        if (cuts > 1) await new Promise<void>((resolve) => (probed = resolve));
        await setTimeout(70);
        return new Response("Gateway Timeout", { status: 504 });
      }
      return Response.json({ version: "late" });
    },
  });
  assert.equal((await client.server.get()).version, "late");
});

test("only retryable errors are retried, with one idempotency key", async () => {
  const replies: [number, string][] = [
    [502, "<html>Bad Gateway"],
    [503, `{"status": 503, "code": "unavailable", "detail": "stopping"}`],
    [429, `{"status": 429, "code": "host_full", "detail": "full"}`],
    [200, "<html>Welcome"],
    [301, ""],
  ];
  const keys: unknown[] = [];
  using mock = await serve((request, response) => {
    const [status, body] = replies[keys.push(request.headers["idempotency-key"]) - 1] ?? [500, ""];
    response.writeHead(status, { "Retry-After": "7", Location: "/elsewhere" }).end(body);
  });
  const client = new Client({ url: `${mock.url}/`, apiKey: " dummy\n" });
  assert.equal((await assertFails(client.sandboxes.create(), LimitError, "host_full")).retryAfter, 7);
  assert.match(
    (await assertFails(client.sandboxes.create(), PaddockError, "")).message,
    /answered 200: "<html>Welcome"/,
  );
  assert.equal((await assertFails(client.sandboxes.create(), PaddockError, "")).status, 301);
  assert.deepEqual(
    keys.map((key) => keys.indexOf(key)),
    [0, 0, 0, 3, 4],
  );
});

test("a server is named by both variables or by neither", async (t) => {
  const { url, apiKey } = new Client().endpoint();
  t.after(() => delete process.env.PADDOCK_URL && delete process.env.PADDOCK_API_KEY);
  process.env.PADDOCK_URL = url.replace("127.0.0.1", "localhost");
  assert.throws(() => new Client(), /PADDOCK_API_KEY is not set/);
  await assertFails(Sandbox.create(), InvalidRequestError, "invalid_request");
  process.env.PADDOCK_API_KEY = apiKey;
  assert.deepEqual(new Client().endpoint(), { url: process.env.PADDOCK_URL, apiKey });
  assert.throws(() => new Client({ url }), /apiKey is not set/); // the environment's key must not go to another server
  for (const bad of ["example.test", "ftp://example.test", "http://me:pw@example.test", "http://example.test?a"]) {
    assert.throws(() => new Client({ url: bad, apiKey }), /url is not the address of a server/);
  }
  assert.throws(() => new Client({ url, apiKey: "a\r\nb: c" }), /apiKey has a space/);
  await assertFails(new Client({ home: scratch(), retryFor: 0 }).me(), ConnectionError, "no_server");
});
