import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { BuildError, Sandbox, Template, Volume, waitForFile } from "e2b";
import { newName, sh } from "./support.mjs";

test("volumes", async () => {
  const volume = await Volume.create(newName());
  await volume.makeDir("/in", { uid: 1000 });
  await volume.writeFile("/in/a", "語");
  const box = await Sandbox.create({ volumeMounts: { "/data": volume } });
  await sh(box, "cp /data/in/a /data/in/b");
  await box.kill();
  assert.equal(await volume.readFile("/in/b"), "語");
  assert.equal((await volume.list("/in")).map((e) => `${e.path} ${e.size}`).join(), "/in/a 3,/in/b 3");
  assert.equal(await Volume.destroy(volume.volumeId), true);
});

test("builds and tags", async () => {
  mkdirSync("context");
  for (const file of ["a.txt", "b.txt", "c.md"]) writeFileSync(`context/${file}`, file);
  const name = newName();
  const recipe = Template({ fileContextPath: "context" })
    .fromImage("debian:13")
    .copy("*.txt", "app/")
    .runCmd("id -un > /built", { user: "root" })
    .setStartCmd("echo > started; sleep 6000", waitForFile("/home/user/started"));
  const built = await Template.build(recipe, name, { memoryMB: 256 });
  assert.equal((await Template.assignTags(name, ["stable"])).buildId, built.buildId);
  assert.deepEqual((await Template.getTags(name)).map((t) => t.tag).sort(), ["default", "stable"]);
  const box = await Sandbox.create(`${name}:stable`);
  assert.equal(await sh(box, "echo app/* * $(cat /built) $(id -un)"), "app/a.txt app/b.txt app started root user");
  await assert.rejects(Template.build(Template().fromTemplate(name).runCmd("exit 7"), name), BuildError);
});
