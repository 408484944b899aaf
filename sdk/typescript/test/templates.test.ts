import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { BuildFailedError, Client, NotFoundError } from "@paddock-run/sdk";
import { all, assertFails, scratch } from "./support/setup.js";

const client = new Client();

/** Lists the files that a template has under /app. */
async function filesOf(template: string): Promise<string[]> {
  await using box = await client.sandboxes.create({ template });
  const entries = await box.files.list("/app", { depth: 9 });
  return entries.flatMap(({ type, path }) => (type === "file" ? [path.slice("/app/".length)] : [])).sort();
}

test("a directory is built without what its .dockerignore names, and is tagged, exported and imported", async () => {
  const context = scratch();
  const kept = ["a+b.txt", "docs/keep.md", "src/.env", "src/main.js"];
  const files = {
    ...Object.fromEntries(
      [...kept, ".env", "docs/drop.md", "src/deep/x.log", "x.log", "node_modules/m/i.js", "t1", "a.b"].map((name) => [
        name,
        name,
      ]),
    ),
    ".dockerignore":
      "\ufeff# a comment\r\n/.env\r\n**/*.log\r\nnode_modules/\r\ndocs\r\n!docs/keep.md\r\nt[0-9]\r\n?.b\r\n*ocker*\r\n",
    Dockerfile: "FROM scratch\r\nARG my_arg\r\nCOPY . /app\r\nCOPY --from=more_files m /app/$my_arg\r\n",
  };
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(context, name)), { recursive: true });
    writeFileSync(join(context, name), content);
  }
  let log = "";
  const template = await client.templates.build({
    name: "app:v1",
    context,
    contexts: { more_files: { m: "more" } },
    args: { my_arg: "zz" },
    memory: "256m",
    onLog: (text) => (log += text),
  });
  assert.deepEqual([template.name, template.tags, template.memory], ["app", ["v1"], 256 << 20]);
  assert.match(log, /COPY \. \/app/);
  assert.deepEqual((await client.templates.tag("app:v1", "stable")).tags.sort(), ["stable", "v1"]);

  const imported = await client.templates.build({
    name: "imported",
    archive: await client.templates.export("app:stable"),
  });
  assert.deepEqual(await filesOf(imported.name), [...kept, "zz"]);
  await client.templates.delete("app");
  await assertFails(client.templates.get("app:v1"), NotFoundError, "template_not_found");
  assert.ok((await client.templates.list()).some(({ name }) => name === "imported"));
  assert.equal((await client.templates.prepare("base")).builtIn, true);
});

test("a build that fails is an error of templates.build, and a result of builds.wait", async () => {
  const context = { Dockerfile: "FROM scratch\nCOPY missing /" };
  const { build, message } = await assertFails(
    client.templates.build({ name: "broken", context }),
    BuildFailedError,
    "invalid_request",
  );
  assert.match(message, /missing/);
  assert.deepEqual([await client.builds.wait(build.id), await client.builds.get(build.id)], [build, build]);
  assert.ok((await client.builds.list()).some(({ id }) => id === build.id));
});

test("a build is cancelled", async () => {
  const { id, state } = await client.builds.start({
    name: "slow",
    dockerfile: "FROM base\nRUN sleep 600",
    offline: true,
  });
  assert.equal(state, "running");
  for await (const text of client.builds.logs(id)) if (text) break;
  assert.equal((await client.builds.cancel(id)).state, "failed");
  assert.match((await all(client.builds.logs(id))).join(""), /FROM base/);
});
