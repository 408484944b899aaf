// A mock server plays a sandbox whose guest agent has been taken over, and sends hostile archives.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client, InvalidRequestError, PaddockError } from "@paddock-run/sdk";
import { serve } from "./support/servers.js";
import { assertFails, scratch } from "./support/setup.js";

type Member = [type: string, name: string, link?: string, mode?: number];

/** Builds an archive with Python, so that the SDK's reader is tested against an independent writer. */
function tar(members: Member[], format = "PAX"): Buffer {
  const script = `
import io, json, sys, tarfile
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", format=tarfile.${format}_FORMAT) as out:
    for kind, name, *rest in json.load(sys.stdin):
        m = tarfile.TarInfo(name)
        m.type, m.linkname, m.mode = kind.encode(), (rest or [""])[0], (rest[1:] or [0o755])[0]
        m.size = 4 if kind == "0" else 0
        out.addfile(m, io.BytesIO(b"evil"))`;
  return execFileSync("python3", ["-S", "-c", script], { input: JSON.stringify(members) });
}

async function download(archive: Buffer, target: string): Promise<void> {
  using mock = await serve((request, response) =>
    response.end(request.url?.includes("/stat") ? `{"type":"directory"}` : archive),
  );
  await new Client({ url: mock.url, apiKey: "dummy" }).snapshots.files("any").download(".", target);
}

function makeDirectories(): { outside: string; target: string; untouched: () => void } {
  const top = scratch();
  const [outside, target] = [join(top, "outside"), join(top, "target")];
  for (const folder of [outside, target]) fs.mkdirSync(folder);
  fs.writeFileSync(join(outside, "file"), "mine");
  const untouched = (): void => {
    assert.deepEqual([fs.readdirSync(top), fs.readdirSync(outside)], [["outside", "target"], ["file"]]);
    assert.deepEqual(
      [fs.readFileSync(join(outside, "file"), "utf8"), fs.statSync(join(outside, "file")).nlink],
      ["mine", 1],
    );
  };
  return { outside, target, untouched };
}

const escapes: Record<string, (outside: string) => Member[]> = {
  "a name with dots": () => [["0", "a/../../outside/file"]],
  "a long name with dots": () => [["0", `${"./".repeat(200)}../outside/file`]],
  "an absolute name": (outside) => [["0", `${outside}/file`]],
  "a file below its own link": (outside) => [
    ["2", "link", outside],
    ["0", "link/file"],
  ],
  "a directory below its own link": () => [
    ["2", "link", ".."],
    ["5", "link/new"],
  ],
  "a directory that is its own link": (outside) => [
    ["2", "link", outside],
    ["5", "link", "", 0],
  ],
  "a hard link with dots": () => [["1", "hard", "../outside/file"]],
  "a hard link through its own link": (outside) => [
    ["2", "link", outside],
    ["1", "hard", "link/file"],
  ],
};

for (const [name, members] of Object.entries(escapes)) {
  test(`${name} is refused`, async () => {
    const { outside, target, untouched } = makeDirectories();
    await assertFails(download(tar(members(outside)), target), PaddockError, "invalid_archive");
    untouched();
  });
}

test("existing links are replaced or refused, and never followed", async () => {
  const { outside, target, untouched } = makeDirectories();
  await download(
    tar([
      ["2", "file", `${outside}/file`],
      ["1", "hard", "file"],
      ["2", "folder", outside],
    ]),
    target,
  );
  await download(
    tar([
      ["0", "file"],
      ["0", "hard"],
    ]),
    target,
  );
  assert.equal(fs.readFileSync(join(target, "file"), "utf8"), "evil");
  const below = tar([["0", "folder/file"]]);
  await assertFails(download(below, target), PaddockError, "invalid_archive");
  await assertFails(download(below, `${target}/folder/`), InvalidRequestError, "invalid_request");
  await assert.rejects(
    download(
      tar([
        ["5", "real"],
        ["2", "real", outside],
        ["0", "real/file"],
      ]),
      target,
    ),
    { code: "EISDIR" },
  );
  untouched();
});

test("set-ID bits, devices and pipes are dropped, and a read-only directory is filled", async () => {
  for (const format of ["GNU", "USTAR"]) {
    const target = scratch();
    const deep = `locked/${"n".repeat(90)}/${"m".repeat(90)}`;
    await download(
      tar(
        [
          ["5", "locked", "", 0o555],
          ["0", deep],
          ["0", "suid", "", 0o6755],
          ["3", "device"],
          ["6", "pipe"],
        ],
        format,
      ),
      target,
    );
    assert.deepEqual(fs.readdirSync(target), ["locked", "suid"]);
    assert.deepEqual(
      [fs.statSync(join(target, "suid")).mode & 0o7000, fs.statSync(join(target, "locked")).mode & 0o777],
      [0, 0o555],
    );
    assert.equal(fs.readFileSync(join(target, deep), "utf8"), "evil");
    fs.chmodSync(join(target, "locked"), 0o755);
  }
});

test("an archive that is cut or damaged is an error, and leaves no part of a file", async () => {
  const whole = tar([["0", "file"]], "USTAR");
  for (const archive of [whole.subarray(0, 514), whole.subarray(0, 0), Buffer.from(whole).fill("x", 3, 4)]) {
    const target = scratch();
    await assertFails(download(archive, target), PaddockError, "invalid_archive");
    assert.deepEqual(fs.readdirSync(target), []);
  }
  await assertFails(download(whole.subarray(0, 1024), scratch()), PaddockError, "invalid_archive");
});
