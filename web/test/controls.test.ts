import assert from "node:assert/strict";
import { test } from "node:test";
import { client, gone, press, see, submit, tab, visit } from "./browser";

test("a sandbox's record, rules, secrets and processes are changed", async (t) => {
  await client.secrets.set("TOKEN", "a value that is long", { scope: ["api.test"] });
  const box = await client.sandboxes.create({ labels: { old: "x", kept: "a=b" } });
  const page = await visit(t, `/sandboxes/${box.id}/details`);
  await press(page, "Edit");
  await submit(page, "Save", { Name: "renamed", Labels: "kept=a=b\nno equals sign", "New lifetime": "2h" });
  await see(page.getByRole("alert").getByText("no equals sign"));
  await submit(page, "Save", { Labels: "kept=a=b\nnew = y" });
  await see(page.getByRole("heading", { name: "renamed" }));
  assert.deepEqual((await box.refresh()).labels, { kept: "a=b", new: "y" });
  assert.ok(box.info.expiresAt);

  await tab(page, "Network");
  await press(page, "Add rules");
  await submit(page, "Add", { Rules: "a.test\nb.test" });
  await press(page, "Remove a.test");
  await gone(page.getByText("a.test"));
  await press(page, "Grant a secret");
  await see(page.getByRole("combobox", { name: "Secret" }));
  await submit(page, "Grant");
  await see(page.getByRole("button", { name: "Revoke TOKEN" }));
  assert.deepEqual((await box.network.get()).rules, [{ action: "allow", rule: "b.test" }]);
  await box.run('curl -s -H "Authorization: Bearer $TOKEN" https://api.test/who');
  await page.getByRole("link", { name: "api.test" }).click();
  await see(page.getByRole("button", { name: "Requested GET https://api.test/who" }));
  await page.getByRole("button", { name: /^Only Credentials/ }).click();
  await see(page.getByRole("button", { name: "Used TOKEN for GET https://api.test/who" }));

  await tab(page, "Resources");
  const sleeper = await box.start(["sleep", "600"]);
  await press(page.getByRole("row", { name: "sleep 600" }), /^Kill/);
  await submit(page, "Kill");
  assert.notEqual((await sleeper.wait()).exitCode, 0);
});

test("cells queue, outlast a reload, and are interrupted", async (t) => {
  const box = await client.sandboxes.create({ template: "code" });
  const page = await visit(t, `/sandboxes/${box.id}/code`);
  const run = async (code: string): Promise<void> => {
    await page.getByRole("textbox", { name: "Code" }).fill(code);
    await press(page, "Run");
    await see(page.getByRole("article").getByText(code));
  };
  await run("import time; kept = 1; print('began', 1 + 1, flush=True); time.sleep(600)");
  for (const n of [1, 2, 3, 4, 5, 6]) await run(`f"queued {kept + ${n}}"`);
  await page.reload();
  await see(page.getByText("began 2"));
  await press(page.getByRole("article").first(), "Interrupt");
  await see(page.getByText("KeyboardInterrupt"));
  for (const n of [2, 5, 7]) await see(page.getByText(`queued ${n}`));

  await press(page, "Restart the kernel");
  await submit(page, "Restart");
  await gone(page.getByRole("dialog"));
  await run("kept * 100");
  await see(page.getByText("NameError"));
  await page.getByLabel("Language").selectOption("sql");
  await run("select 6 * 7 as answer");
  await see(page.getByRole("cell", { name: "42" }));
});

test("a drag across the axis zooms in, and Back zooms out", async (t) => {
  const box = await client.sandboxes.create();
  await box.run("echo last");
  const page = await visit(t, `/sandboxes/${box.id}`);
  const first = page.getByRole("button", { name: "Created from base" });
  await see(page.locator(".track i"));
  const track = page.locator(".track").first();
  const width = (await track.boundingBox())?.width ?? 0;
  await track.dragTo(track, { sourcePosition: { x: width / 10, y: 8 }, targetPosition: { x: width - 1, y: 8 } });
  await gone(first);
  await page.goBack();
  await see(first);
});
