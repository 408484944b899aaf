import assert from "node:assert/strict";
import { test } from "node:test";
import { Client, ConflictError, type CreateOptions, InvalidRequestError, NotFoundError } from "@paddock-run/sdk";
import { all, assertFails } from "./support/setup.js";

const client = new Client();

test("a batch gives each result, and is cancelled, compared and deleted", async () => {
  const sandbox: CreateOptions = { env: { sharedKey: "b" }, maxBackground: 2, signal: new AbortController().signal };
  const batch = await client.batches.start(
    [
      {
        id: "good",
        command: "echo $myKey$sharedKey | tee out",
        env: { myKey: "a" },
        outputs: ["out"],
        check: "cmp out expected",
        checkFiles: [{ path: "expected", text: "ab\n" }],
      },
      { id: "slow", command: "sleep 600", timeout: 0.01 },
    ],
    { name: "first", sandbox },
  );
  const results = await all(batch);
  const good = results.find(({ id }) => id === "good");
  const { state, counts, score, volume = "" } = await batch.wait();
  assert.deepEqual([state, counts, score], ["completed", { passed: 1, timed_out: 1 }, 0.5]);
  assert.deepEqual([good?.stdout, good?.exitCode], ["ab\n", 0]);
  assert.equal(await client.volumes.files(volume).readText(`${good?.outputs ?? ""}/out`), "ab\n");
  assert.deepEqual([await batch.results(), await all(batch.events({ after: 1 }))], [results, results.slice(1)]);
  await assertFails(all(batch.events({ after: 3 })), InvalidRequestError, "invalid_request");

  const second = await client.batches.start([{ id: "good", command: "sleep 600" }]);
  await assertFails(client.batches.delete(second.id), ConflictError, "conflict");
  assert.equal((await second.cancel()).state, "cancelled");
  const { before, unpaired } = await client.batches.compare("first", second.id);
  assert.deepEqual([before, unpaired], [(await client.batches.get("first")).info, 2]);
  assert.equal(JSON.stringify(await client.batches.list()), JSON.stringify([batch.info, second.info]));
  const { items, nextCursor } = await client.batches.page({ order: "newest", limit: 1 });
  const older = await client.batches.page({ order: "newest", cursor: nextCursor });
  assert.deepEqual(
    [...items, ...older.items, ...(await client.batches.list({ order: "newest" }))].map(({ id }) => id),
    [second.id, batch.id, second.id, batch.id],
  );
  await client.batches.delete("first");
  await assertFails(batch.refresh(), NotFoundError, "batch_not_found");
});
