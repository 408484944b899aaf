import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, LimitError, NotFoundError } from "@paddock-run/sdk";
import { all, assertFails } from "./support/setup.js";

const operator = new Client();
const team = await operator.teams.create("metered");
const key = await operator.keys.create({ team: team.id });
const client = new Client({ url: operator.endpoint().url, apiKey: key.secret });

test("a lease gives its output and its files, and is metered and capped", async () => {
  await using box = await client.sandboxes.create();
  const script = String.raw`echo $myKey > out; echo why >&2; printf '\350\252\236\350'; exit 3`;
  const lease = await box.leaseGpu(script, { env: { myKey: "kept" }, outputs: ["out"], maxTime: "1m" });
  const next = await box.leaseGpu(["sleep", "600"]);
  assert.equal((await next.cancel()).state, "cancelled");

  const printed = { stdout: "", stderr: "" };
  const { state, exitCode, device, maxTime } = await lease.wait({
    onStdout: (text) => (printed.stdout += text),
    onStderr: (text) => (printed.stderr += text),
  });
  assert.deepEqual([state, exitCode, device, maxTime], ["completed", 3, "stand-in-0", 60]);
  assert.deepEqual([printed, await box.files.readText("out")], [{ stdout: "語\ufffd", stderr: "why\n" }, "kept\n"]);
  const parts = await all(await client.gpuLeases.get(lease.id));
  assert.deepEqual(
    parts.flatMap(({ stream, bytes }) => (stream === "stdout" ? [...bytes] : [])),
    [0o350, 0o252, 0o236, 0o350],
  );
  assert.deepEqual(
    (await client.gpuLeases.list()).map(({ info }) => info),
    [await lease.wait(), next.info],
  );
  await assertFails(operator.gpuLeases.get(lease.id), NotFoundError, "lease_not_found");

  const { items, total } = await operator.usage({ team: "metered", by: ["team", "day"], since: new Date(0) });
  assert.deepEqual([items[0]?.teamName, items[0]?.start?.getUTCHours()], ["metered", 0]);
  assert.ok(total.gpuSeconds > 0 && total.memoryGibSeconds > 0 && total.cost > 0);
  assert.deepEqual((await client.usage({ by: [], until: new Date(0) })).items, []);

  const { quota, used } = await operator.quotas.set(key.id, { sandboxes: 1, memory: "64g" });
  assert.deepEqual([quota, used.sandboxes], [{ sandboxes: 1, memory: 64 * 2 ** 30, period: "month" }, 1]);
  await assertFails(client.sandboxes.create(), LimitError, "quota_exceeded");
  await box.delete();
  await operator.quotas.set(key.id, { spend: total.cost / 2, period: "total" });
  assert.ok((await client.quotas.get(key.id)).capped);
  assert.equal((await assertFails(client.sandboxes.create(), LimitError, "spend_cap")).status, 402);
});
