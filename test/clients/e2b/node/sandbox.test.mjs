import assert from "node:assert/strict";
import { test } from "node:test";
import { ALL_TRAFFIC, CommandExitError, NotFoundError, Sandbox, Secret, TimeoutError } from "e2b";
import { headerAt, newName, sh, until, visit } from "./support.mjs";

test("sandboxes are made, listed by pages and killed", async () => {
  const metadata = { "a&b": "=50% 語" };
  const made = [];
  for (let i = 0; i < 3; i++) made.unshift(await Sandbox.create("shell", { metadata, envs: { GIVEN: "x" } }));
  await Sandbox.create("shell");
  const pages = Sandbox.list({ query: { metadata }, limit: 2 });
  const listed = [...(await pages.nextItems()), ...(await pages.nextItems())];
  assert.deepEqual([listed.map((s) => s.sandboxId), pages.hasNext], [made.map((s) => s.sandboxId), false]);

  const [box] = made;
  assert.equal(await sh(box, "echo $GIVEN $E2B_SANDBOX_ID"), `x ${box.sandboxId}`);
  await box.setTimeout(3_600_000);
  assert.ok((await box.getInfo()).endAt > Date.now() + 3_000_000);
  assert.ok((await box.getMetrics()).at(-1).memUsed > 0);
  const running = await box.commands.run("sleep 600", { background: true });
  await box.kill();
  await assert.rejects(running.wait(), TimeoutError);
  assert.equal(await Sandbox.kill(box.sandboxId), false);
  await assert.rejects(Sandbox.connect(box.sandboxId), NotFoundError);
});

test("pauses, snapshots and forks keep memory", async () => {
  const box = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await sh(box, "mkfifo ask answer");
  const counter = "while read < ask; do echo $((++n)) > answer; done";
  await (await box.commands.run(counter, { background: true, timeoutMs: 0 })).disconnect();
  const count = (at) => sh(at, "echo > ask; cat answer");
  assert.deepEqual([await count(box), await box.pause(), await box.pause()], ["1", true, false]);
  assert.equal(await count(await Sandbox.connect(box.sandboxId)), "2");
  await box.setTimeout(1);
  await until(async () => (await box.getInfo()).state === "paused");
  assert.equal(await count(box), "3");

  const { snapshotId } = await box.createSnapshot();
  const copies = [await Sandbox.create(snapshotId), ...(await box.fork({ count: 2, timeoutMs: 300_000 }))];
  assert.deepEqual(await Promise.all(copies.map(count)), ["4", "4", "4"]);
  assert.equal((await box.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
});

test("commands and terminals", async () => {
  const box = await Sandbox.create();
  await assert.rejects(sh(box, "echo err >&2; exit 3"), (e) => e instanceof CommandExitError && e.stderr === "err\n");
  await assert.rejects(sh(box, "sleep 600", { timeoutMs: 1000 }), TimeoutError);
  const cat = await box.commands.run("cat", { background: true, stdin: true });
  await box.commands.sendStdin(cat.pid, "語");
  await box.commands.closeStdin(cat.pid);
  assert.equal((await cat.wait()).stdout, "語");

  const shown = [];
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (data) => void shown.push(data) });
  await box.pty.sendInput(terminal.pid, Buffer.from("touch /tmp/reading; read; stty size; exit\n"));
  // Wait until the shell has left its prompt, where readline could restore the old size.
  await sh(box, "until rm /tmp/reading; do sleep 0.05; done");
  await box.pty.resize(terminal.pid, { cols: 111, rows: 30 });
  await box.pty.sendInput(terminal.pid, Buffer.from("\n"));
  await terminal.wait();
  assert.match(Buffer.concat(shown).toString(), /30 111/);
});

test("files, watches and signed URLs", async () => {
  const box = await Sandbox.create();
  const seen = [];
  await box.files.makeDir("a");
  const watch = await box.files.watchDir("a", (event) => void seen.push(`${event.type} ${event.name}`));
  await box.files.write([
    { path: "a/one", data: "1" },
    { path: "a/b/語", data: new Blob([new Uint8Array([0, 255])]) },
  ]);
  await until(() => seen.includes("write one"));
  await watch.stop();
  assert.deepEqual(await box.files.read("a/b/語", { format: "bytes" }), new Uint8Array([0, 255]));
  await box.files.rename("a/one", "a/two");
  const entries = await box.files.list("a", { depth: 2 });
  assert.equal(entries.map((e) => `${e.type} ${e.name}`).join(), "dir b,file 語,file two");
  await assert.rejects(box.files.read("a/one"), NotFoundError);

  const body = new FormData();
  body.append("file", new Blob(["sent"]));
  assert.equal((await fetch(await box.uploadUrl("a/sent"), { method: "POST", body })).status, 200);
  assert.equal(await (await fetch(await box.downloadUrl("a/sent", { useSignatureExpiration: 600 }))).text(), "sent");
});

test("rules, headers, secrets and ports", async () => {
  const name = newName();
  await Secret.create(name, "the-value");
  const rules = { "a.test": [{ transform: { headers: { "X-Test": Secret.fill(name) } } }] };
  const network = { allowOut: ["a.test"], denyOut: [ALL_TRAFFIC], rules, allowPublicTraffic: false };
  const box = await Sandbox.create({ network });
  assert.deepEqual([await headerAt(box, "a.test"), await headerAt(box, "b.test")], ["the-value", "-"]);
  await box.updateNetwork({});
  assert.deepEqual([await headerAt(box, "a.test"), await headerAt(box, "b.test")], ["own", "own"]);
  assert.equal(await Secret.destroy(name), true);

  await box.commands.run("echo served > index.html; python3 -m http.server 8000", { background: true });
  const token = { "E2B-Traffic-Access-Token": box.trafficAccessToken };
  await until(async () => (await visit(box, 8000, token)).body === "served\n");
  assert.equal((await visit(box, 8000)).status, 403);
});
