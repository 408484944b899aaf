// These tests have their own server, which they start, kill and shut down.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";
import { promisify } from "node:util";
import { Client, ConnectionError, type Delivery, PaddockError, verifyWebhook } from "@paddock-run/sdk";
import { serve } from "./support/servers.js";
import { requiredEnv, assertFails, scratch, until } from "./support/setup.js";

const home = requiredEnv("TEST_SPARE_HOME");
const deliveries: Delivery[] = [];
const receiver = await serve((request, response) => {
  void buffer(request).then((body) => response.end(String(deliveries.push({ headers: request.headers, body }))));
});
after(() => receiver[Symbol.dispose]());

async function start(): Promise<void> {
  const env = {
    ...process.env,
    PADDOCK_HOME: home,
    PADDOCK_POOL_SIZE: "0",
    PADDOCK_RESOLVE: `hook.test=127.0.0.1:${receiver.port}`,
  };
  await promisify(execFile)(requiredEnv("TEST_PROGRAM"), ["env"], { env });
}

function announced(): { pid: number } {
  return JSON.parse(readFileSync(join(home, "server.json"), "utf8")) as { pid: number };
}

await start();
const client = new Client({ home });

test("a key is not sent to the address in a server file that no server has locked", async () => {
  let calls = 0;
  using squatter = await serve((_request, response) => response.end(String(++calls)));
  const stale = scratch();
  // The PID belongs to a live server, but that server holds the lock of another home.
  writeFileSync(join(stale, "server.json"), JSON.stringify({ ...announced(), url: squatter.url, api_key: "dummy" }));
  await assertFails(new Client({ home: stale, retryFor: 0 }).me(), ConnectionError, "no_server");
  assert.equal(calls, 0);
});

test("a webhook's delivery is verified, and a forged or old one is not", async (t) => {
  const { id, secret } = await client.webhooks.create("http://hook.test/in", ["volume.create"]);
  await client.volumes.create("announced");
  const delivery = await until(() => deliveries[0]);
  const headers = new Headers(delivery.headers as Record<string, string>);
  assert.deepEqual([await verifyWebhook(secret, delivery)], await client.audit.list({ types: ["volume.create"] }));
  assert.equal(
    (await verifyWebhook(secret, { headers, body: Buffer.from(delivery.body).toString() })).type,
    "volume.create",
  );
  await assertFails(verifyWebhook(secret, { headers, body: "{}" }), PaddockError, "invalid_signature");
  await assertFails(verifyWebhook(secret, { ...delivery, headers: {} }), PaddockError, "invalid_signature");
  const later = Date.now() + 3_600_000;
  t.mock.method(Date, "now", () => later);
  await assertFails(verifyWebhook(secret, delivery), PaddockError, "invalid_signature");
  t.mock.reset();
  assert.equal((await client.webhooks.list())[0]?.id, id);
  await client.webhooks.delete(id);
  assert.deepEqual(await client.webhooks.list(), []);
});

test("calls and streams go on across kill -9 and a restart", async () => {
  await using box = await client.sandboxes.create();
  const waiting = box.run("echo ran >>log; until [ -e go ]; do sleep 0.01; done; cat log");
  const command = await box.start("until [ -e log ]; do sleep 0.01; done; echo before; cat; exit 9", {
    stdinOpen: true,
  });
  const bytes = new Response(command.output()).text();
  let text = "";
  const streamed = command.wait({ onStdout: (more) => (text += more) });
  await until(() => text);

  process.kill(announced().pid, "SIGKILL");
  const meanwhile = Promise.all([command.write("after\n"), command.closeStdin(), box.files.write("go", "")]);
  const impatient = new Client({ home, retryFor: 0 });
  await until(() =>
    impatient
      .me()
      .catch((error: unknown) => (error as PaddockError).code)
      .then((code) => code === "no_server"),
  );
  await start();

  await meanwhile;
  assert.equal((await streamed).exitCode, 9);
  assert.deepEqual([text, await bytes, (await waiting).stdout], ["before\nafter\n", "before\nafter\n", "ran\n"]);
});

test("the storage is checked and collected, and the server is shut down", async () => {
  assert.deepEqual((await client.storage.check({ quick: true })).problems, []);
  assert.ok((await client.storage.collect()).freed >= 0);
  assert.deepEqual(await client.server.shutdown(), { stopped: 0, paused: 0 });
});
