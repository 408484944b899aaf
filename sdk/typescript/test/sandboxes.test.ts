import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { Client, ConflictError, InvalidRequestError, NotFoundError, Sandbox } from "@paddock-run/sdk";
import { all, outputUntil, assertFails } from "./support/setup.js";

const client = new Client();

async function listIds(labels: Record<string, string>): Promise<string[]> {
  return (await Sandbox.list({ labels })).map(({ id }) => id);
}

test("field names become camelCase, but label keys are unchanged", async () => {
  const labels = { my_key: "a&b=c +%", myKey: "2026-01-01T00:00:00Z", created_at: "2026-01-01T00:00:00Z" };
  await using box = await Sandbox.create({ labels, ttl: "1h", onExpire: "delete", maxBackground: 5 });
  assert.deepEqual([box.info.labels, box.info.onExpire, box.info.maxBackground], [labels, "delete", 5]);
  assert.deepEqual(await listIds(labels), [box.id]);
  const before = box.info.expiresAt?.getTime() ?? NaN;
  assert.equal((await box.extend(60)).expiresAt?.getTime(), before + 60_000);
  await box.update({ name: "renamed", labels: { myKey: null, created_at: null }, ttl: 0 });
  assert.deepEqual([box.name, box.info.labels, box.info.expiresAt], ["renamed", { my_key: labels.my_key }, null]);
  assert.ok((await box.usage()).memory > 0);
  assert.equal(inspect(box), `Sandbox(${box.id}, renamed, base, running)`);
  assert.doesNotMatch(
    inspect([client, box.files, JSON.stringify(box)], { depth: 9, showHidden: true, getters: true }),
    /pdk_/,
  );
});

test("sandboxes are searched, paged and measured", async () => {
  await using box = await Sandbox.create({ name: "sought" });
  const [child] = await box.fork();
  const ids = (boxes: Sandbox[]): string[] => boxes.map(({ id }) => id);
  assert.deepEqual(ids(await Sandbox.list({ search: "base SOUGHT" })), [box.id]);
  const filter = { lineage: box.id, order: "newest", limit: 1 } as const;
  const first = await client.sandboxes.page(filter);
  const second = await client.sandboxes.page({ ...filter, cursor: first.nextCursor });
  assert.deepEqual([ids(first.items), ids(second.items), second.nextCursor], [[child.id], [box.id], undefined]);

  await child.pause();
  const measured = await client.sandboxes.measurements(["sought", child.id], { last: 1 });
  assert.deepEqual(
    measured.map(({ sandbox, samples }) => [
      sandbox,
      samples.map(({ at, memory }) => at instanceof Date && memory > 0),
    ]),
    [[box.id, [true]]],
  );
  assert.deepEqual(await client.sandboxes.measurements([]), []);
});

test("any name is escaped as one path segment", async () => {
  await using box = await Sandbox.create({ name: "target" });
  for (const ref of ["", ".", "..", "x/../target", "target?", "target#", "target/usage", "%74arget", "語\n"]) {
    await assertFails(Sandbox.connect(ref), NotFoundError, "sandbox_not_found");
  }
  await assert.rejects(box.contexts.delete(".."), NotFoundError);
  await assertFails(Sandbox.connect(undefined as never), InvalidRequestError, "invalid_request");
  assert.equal((await box.refresh()).state, "running");
});

test("await using deletes what a handle created, but not what it found or was told to keep", async () => {
  const labels = { test: "leaving" };
  let kept: Sandbox;
  {
    await using box = await Sandbox.create({ name: "owned", labels });
    {
      await using found = await Sandbox.create({ name: "owned" });
      await using connected = await Sandbox.connect("owned");
      assert.deepEqual([box.created, found.created, connected.created, found.id], [true, false, false, box.id]);
      await connected.fork();
    }
    assert.deepEqual(await listIds(labels), [box.id]);
    const [a, b] = await box.fork(2);
    await a.fork();
    await client.sandboxes.delete(a.id);
    kept = b.keep();
  }
  assert.deepEqual(await listIds(labels), [kept.id]);
  assert.ok((await kept.run("true")).ok);
  await assertFails(kept.fork(0), InvalidRequestError, "invalid_request");
  await kept.delete();
});

test("a command's input and output go on across pauses, from new handles", async () => {
  await using box = await Sandbox.create();
  const { id } = await box.start(["cat"], { stdin: "head\n", stdinOpen: true });
  let expected = "head\n";
  for (let cycle = 1; cycle <= 2; cycle++) {
    // A pause must end the command's streams. If they reconnected, they would resume the sandbox.
    const [bytes, events] = [box.command(id).output()[Symbol.asyncIterator](), box.command(id).stream()];
    await Promise.all([bytes.next(), events.next()]);
    const ended = [all(events), all(bytes)].map((rest) => assertFails(rest, ConflictError, "sandbox_paused"));
    assert.equal((await box.pause()).state, "paused");
    await Promise.all(ended);
    assert.equal((await client.sandboxes.get(box.id)).info.state, "paused");
    const again = await Sandbox.connect(box.id);
    assert.equal(again.info.state, "running");
    const text = `${"x".repeat(64 << 10)}\ntail ${cycle}\n`;
    await again.command(id).write(text);
    expected += text;
    assert.ok((await outputUntil(again.command(id), new RegExp(`tail ${cycle}\n`))) === expected);
  }
});

test("a stream can wait through a pause", async () => {
  await using box = await Sandbox.create();
  const echo = await box.start(["cat"], { stdin: "before\n", stdinOpen: true });
  const events = echo.stream({ throughPauses: true });
  assert.equal((await events.next()).value?.text, "before\n");
  assert.equal((await box.pause()).state, "paused");
  await echo.write("after\n");
  assert.equal((await events.next()).value?.text, "after\n");
  await events.return();
});

test("a snapshot is read, compared, rewound to and started from", async () => {
  await using box = await Sandbox.create();
  await box.files.write("work/notes.md", "one\n");
  const snapshot = await box.snapshot({ name: "first", filesOnly: true });
  await box.files.write("work/notes.md", "two\n");

  const [change] = await box.changes({ from: "first", path: "work/notes.md", diffs: true });
  assert.match(change?.diff ?? "", /-one\n\+two/);
  const old = client.snapshots.files("first");
  assert.equal(await old.readText("work/notes.md"), "one\n");
  assert.deepEqual(await old.list("work"), [await old.stat("work/notes.md")]);
  assert.match(Buffer.concat(await all(await old.streamArchive("work"))).toString(), /notes\.md.*one\n/s);

  const rewound = await box.rewind(snapshot);
  assert.deepEqual([rewound.from, await box.files.readText("work/notes.md")], [snapshot.createdAt, "one\n"]);
  await box.rewind(rewound.undo ?? "", { filesOnly: true });
  assert.equal(await box.files.readText("work/notes.md"), "two\n");
  await assertFails(box.rewind({ ago: "2d" }), NotFoundError, "snapshot_not_found");

  await using copy = await Sandbox.create({ from: "first" });
  assert.equal(await copy.files.readText("work/notes.md"), "one\n");
  assert.deepEqual(await client.snapshots.list({ sandbox: box.id, reason: "requested" }), [
    await client.snapshots.get("first"),
  ]);
  await client.snapshots.delete("first");
  await assertFails(client.snapshots.get(snapshot.id), NotFoundError, "snapshot_not_found");
});

test("a step is listed, undone and rewound to", async () => {
  await using box = await Sandbox.create();
  await box.files.write("notes", "one\n");
  const removal = await box.run("rm notes; touch junk");
  assert.deepEqual(
    (await box.steps()).map(({ kind }) => kind),
    ["command", "file"],
  );
  assert.deepEqual(
    (await box.changes({ command: removal })).map(({ type }) => type),
    ["added", "removed"],
  );

  const undone = await box.undo(undefined, { except: ["junk"] });
  assert.deepEqual(
    undone.changes.map(({ type, path }) => [type, path]),
    [["added", "/home/user/notes"]],
  );
  assert.deepEqual([await box.files.readText("notes"), (await box.step(removal)).undoneBy], ["one\n", undone.id]);
  await box.files.write("notes", "two\n");
  await assertFails(box.undo(undone), ConflictError, "conflict");

  await box.start("exec sleep 600");
  assert.equal((await box.previewRewind({ before: removal })).endsProcesses, true);
  assert.equal((await box.rewind({ before: removal })).memory, false);
  assert.equal(await box.files.readText("notes"), "one\n");
  const forks = await box.fork(2, { name: "attempt" });
  assert.deepEqual(
    forks.map(({ info }) => info.name),
    ["attempt-1", "attempt-2"],
  );
});
