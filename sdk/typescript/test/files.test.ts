import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { after, test } from "node:test";
import {
  Client,
  ConflictError,
  ForbiddenError,
  InvalidRequestError,
  NotFoundError,
  Sandbox,
  type WritableFiles,
} from "@paddock-run/sdk";
import { all, assertFails, scratch } from "./support/setup.js";

const client = new Client();
const [box, volume] = await Promise.all([Sandbox.create(), client.volumes.create("files-test", { size: "64m" })]);
after(() => Promise.all([box.delete(), client.volumes.delete(volume.id)]));

const places: [string, WritableFiles][] = [
  ["a sandbox", box.files],
  ["a volume", client.volumes.files(volume.id)],
];

for (const [place, files] of places) {
  test(`names in ${place} stay as they are, singly and in a batch`, async () => {
    const names = [
      "отчёт-表-🌱.csv",
      "a&path=b+c #?%2F",
      "line\nbreak",
      "__proto__",
      `${"long".repeat(60)}.txt`,
    ].sort();
    for (const name of names) await files.write(`one/${name}`, name);
    await files.writeMany(Object.fromEntries(names.map((name) => [name, name])), { folder: "many" });
    for (const folder of ["one", "many"]) {
      assert.deepEqual((await files.list(folder)).map(({ name }) => name).sort(), names);
      for (const name of names) assert.equal(await files.readText(`${folder}/${name}`), name);
    }
    await assertFails(files.writeMany({ "../up": "" }), InvalidRequestError, "invalid_request");
  });

  test(`files in ${place} are made, described, moved and removed`, async () => {
    assert.equal((await files.mkdir("p/q", { mode: 0o700 })).mode, "0700");
    const entry = await files.write("p/q/r.txt", "\ufeff0123\r\n", { mode: "600" });
    assert.deepEqual([entry.size, entry.mode, entry.modifiedAt instanceof Date], [9, "0600", true]);
    assert.equal(await files.readText("p/q/r.txt"), "\ufeff0123\r\n");
    assert.equal(await files.readText("p/q/r.txt", { offset: 4, length: 2 }), "12");
    assert.equal(await files.readText("p/q/r.txt", { length: 0 }), "");
    assert.equal((await files.chmod("p/q/r.txt", 0)).mode, "0000");
    await files.write("p/s", "");
    await assertFails(files.move("p/s", "p/q/r.txt"), ConflictError, "file_exists");
    await files.move("p/s", "p/q/r.txt", { overwrite: true });
    assert.deepEqual(
      (await files.list("p", { depth: Infinity })).map(({ name }) => name),
      ["q", "r.txt"],
    );
    assert.deepEqual(
      [await files.isDir("p"), await files.isDir("p/q/r.txt"), await files.isDir("none")],
      [true, false, false],
    );
    await files.remove("p", { recursive: true });
    assert.equal(await files.exists("p"), false);
    assert.match((await assertFails(files.read("p"), NotFoundError, "file_not_found")).detail, /p/);
  });

  test(`a directory is unchanged by an upload to ${place} and a download`, async () => {
    const [from, to] = [scratch(), join(scratch(), "new")];
    const deep = join(from, "d".repeat(120), "ü".repeat(100));
    fs.mkdirSync(deep, { recursive: true });
    fs.mkdirSync(join(from, "empty"));
    fs.writeFileSync(join(deep, "random"), randomBytes(700_001));
    fs.writeFileSync(join(from, "run.sh"), "", { mode: 0o755 });
    fs.writeFileSync(Buffer.concat([Buffer.from(`${from}/`), Buffer.from([0xff, 0x41])]), "not UTF-8");
    fs.symlinkSync(`/${"far/".repeat(40)}`, join(from, "link"));
    fs.utimesSync(join(from, "run.sh"), 1e9, 1e9);
    await files.upload(from, "tree");
    await files.download("tree", to);
    await files.download("tree", to); // overwrites the first download
    execFileSync("diff", ["-r", "--no-dereference", from, to]);
    const script = fs.statSync(join(to, "run.sh"));
    assert.deepEqual([script.mode & 0o100, script.mtimeMs], [0o100, 1e12]);
    const odd = (await files.list("tree")).find(({ rawPath }) => rawPath)?.rawPath;
    assert.equal(await files.readText(odd ?? ""), "not UTF-8");

    await files.writeArchive("copy", await files.streamArchive("tree"));
    assert.equal((await files.stat("copy/link")).linkTarget, `/${"far/".repeat(40)}`);
    assert.equal(
      (await files.upload(join(from, "run.sh"), "single")).mode,
      (script.mode & 0o777).toString(8).padStart(4, "0"),
    );
    await files.download("single", join(to, "a/b"));
    assert.equal(fs.statSync(join(to, "a/b")).mode, script.mode);
  });
}

test("every size and kind of content arrives whole", async () => {
  for (const size of [0, 20 << 10, 200 << 10, 20 << 20]) {
    const data = randomBytes(size);
    await box.files.write("random", data);
    assert.equal(
      (await box.run("sha256sum <random")).stdout.slice(0, 64),
      createHash("sha256").update(data).digest("hex"),
    );
    assert.ok(data.equals(await box.files.read("random")));
  }
  const bytes = new TextEncoder().encode("a🌱");
  const kinds = [
    new Blob([bytes]),
    new Blob([bytes]).stream(),
    bytes.buffer,
    Buffer.from("xa🌱x").subarray(1, -1),
    Readable.from(["a\ud83c", "\udf31"]),
  ];
  for (const [i, content] of kinds.entries()) {
    await box.files.write(`kind${i}`, content);
    assert.equal(await box.files.readText(`kind${i}`), "a🌱");
  }
  await assertFails(box.files.write("object", { a: 1 } as never), InvalidRequestError, "invalid_request");
});

test("a failing source rejects the write, and leaves the old file", async () => {
  await box.files.write("old", "old");
  const mine = new Error("mine");
  async function* failing(): AsyncGenerator<string> {
    yield "half";
    throw mine;
  }
  await assert.rejects(box.files.write("old", failing()), mine);
  assert.equal(await box.files.readText("old"), "old");
  await assert.rejects(box.files.upload("/no/such", "x"), { code: "ENOENT" });
});

test("file calls have their user's permissions", async () => {
  await assertFails(box.files.write("/etc/mine", randomBytes(8 << 20)), ForbiddenError, "permission_denied");
  await assertFails(
    box.files.write("/etc/mine", new Blob([randomBytes(8 << 20)]).stream()),
    ForbiddenError,
    "permission_denied",
  );
  assert.equal((await box.files.as("root").write("/etc/mine", "x")).owner, "root");
});

test("a link to a directory is copied as that directory, and hard links stay files", async () => {
  await box.run("mkdir real && echo hi >real/a && ln real/a real/b && ln -s real alias && ln -s real/a short", {
    check: true,
  });
  const to = scratch();
  await box.files.download("alias", to);
  await box.files.download("short", join(to, "c"));
  assert.deepEqual(
    ["a", "b", "c"].map((name) => fs.readFileSync(join(to, name), "utf8")),
    ["hi\n", "hi\n", "hi\n"],
  );
});

test("a long list comes in all its pages", async () => {
  await box.files.writeMany(Object.fromEntries(Array.from({ length: 1010 }, (_, i) => [`pages/${i}`, ""])));
  assert.equal(new Set((await box.files.list("pages")).map(({ name }) => name)).size, 1010);
  assert.equal((await box.files.list("pages", { limit: 3 })).length, 3);
});

test("a watch misses nothing, and ends when it is closed", async () => {
  await box.files.mkdir("watched");
  await using watch = await box.files.watch("watched", { recursive: true });
  await box.run("touch watched/a; rm watched/a");
  const types = [];
  for await (const { type, path } of watch) {
    assert.equal(path, "/home/user/watched/a");
    types.push(type);
    if (type === "remove") await watch.close();
  }
  assert.deepEqual([types[0], types.at(-1)], ["create", "remove"]);
  await assertFails(all(watch), NotFoundError, "watch_not_found");
});
