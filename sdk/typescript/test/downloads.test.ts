// A download never damages the user's own files, and an abort leaves nothing behind.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { Client, InvalidRequestError, Sandbox } from "@paddock-run/sdk";
import { assertFails, scratch } from "./support/setup.js";

const box = await Sandbox.create();
after(() => box.delete());

function folderWith(names: string): string {
  const folder = scratch();
  for (const name of names.split(" ")) {
    fs.mkdirSync(dirname(join(folder, name)), { recursive: true });
    fs.writeFileSync(join(folder, name), "mine", { mode: 0o600 });
  }
  return folder;
}

function contents(folder: string): [string, number, string][] {
  return fs.readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => {
    const info = fs.lstatSync(join(folder, name));
    return [name, info.mode, info.isFile() ? fs.readFileSync(join(folder, name), "utf8") : ""];
  });
}

const repositories: [existing: string, incoming: string][] = [
  [".git/HEAD", ".git/hooks/pre-commit"],
  ["a/b/.git/HEAD", "a/b/.git/config"],
  ["a/.git", "a/.git"],
  [".git/HEAD", ".GIT/config"],
  [".git/HEAD", ".g\u200cit/config"],
  [".git/HEAD src/main.ts", "src/.git/config"],
  ["bare/HEAD bare/objects/x bare/refs/x", "bare/hooks/update"],
];

for (const [i, [existing, incoming]] of repositories.entries()) {
  test(`${incoming} is not written beside ${existing}`, async () => {
    const remote = `repository-${i}`;
    await box.files.writeMany({ "-first": "theirs", [incoming]: "theirs" }, { folder: remote });
    const local = folderWith(existing);
    const before = contents(local);
    await assertFails(box.files.download(remote, local), InvalidRequestError, "invalid_request");
    const lone = box.files.download(`${remote}/${incoming}`, join(local, incoming));
    await assertFails(lone, InvalidRequestError, "invalid_request");
    assert.deepEqual(contents(local), before);
    await box.files.download(remote, local, { force: true });
    assert.equal(fs.readFileSync(join(local, incoming), "utf8"), "theirs");
  });
}

test("existing files keep their modes", async () => {
  await box.files.writeMany({ ".env": "theirs", "new/.git/HEAD": "theirs" }, { folder: "modes" });
  const local = folderWith(".env lone .git/HEAD");
  await box.files.download("modes", local);
  await box.files.download("modes/.env", join(local, "lone"));
  for (const file of [join(local, ".env"), join(local, "lone")]) {
    assert.deepEqual([fs.statSync(file).mode & 0o777, fs.readFileSync(file, "utf8")], [0o600, "theirs"]);
  }
  assert.ok(fs.existsSync(join(local, "new/.git/HEAD")));

  await box.files.chmod("modes/.env", 0o755);
  assert.equal((await box.files.upload(join(local, "lone"), "modes/.env")).mode, "0755");
  assert.equal((await box.files.upload(join(local, "lone"), "modes/fresh")).mode, "0600");
});

test("a download that fails changes nothing", async () => {
  await box.files.writeMany({ a: "theirs", "new/b": "theirs", z: "theirs" }, { folder: "half" });
  const local = folderWith("a z/inner");
  const before = contents(local);
  await assert.rejects(box.files.download("half", local));
  assert.deepEqual(contents(local), before);
});

test("an aborted create or fork deletes what it made", async () => {
  const labels = { test: "aborted" };
  let controller = new AbortController();
  // Abort after the server has done the work, but before the SDK has read the reply.
  const client = new Client({
    async fetch(url, init) {
      const response = await fetch(url, init);
      if (init.method === "POST") controller.abort();
      init.signal?.throwIfAborted();
      return response;
    },
  });
  await assert.rejects(client.sandboxes.create({ labels, signal: controller.signal }), { name: "AbortError" });
  controller = new AbortController();
  const parent = await client.sandboxes.get(box.id);
  await assert.rejects(parent.fork(2, { labels, signal: controller.signal }), { name: "AbortError" });
  assert.deepEqual(await client.sandboxes.list({ labels }), []);
});
