import assert from "node:assert/strict";
import { after, test } from "node:test";
import { inspect } from "node:util";
import { Client, ConflictError, NotFoundError, Sandbox, type TurnEvent } from "@paddock-run/sdk";
import { agentProgram, harness } from "./support/agent.js";
import { relay } from "./support/servers.js";
import { all, assertFails } from "./support/setup.js";

const client = new Client();
const agent = { harness, model: "small", mcpServers: [{ name: "my_tools", command: "cat" }] };
const box = await Sandbox.create(agent);
after(() => box.delete());
await box.files.write("agent.py", agentProgram);

test("a turn is followed from any event, answered and found, and can be rewound to", async () => {
  assert.deepEqual(box.info.agent, agent);
  const orders = "edit a.txt one\nask echo yes\nask echo no\nsettings";
  const turn = await box.prompt(orders, { turn: "mine", permissions: "ask" });
  const events: TurnEvent[] = [];
  for await (const event of turn) {
    events.push(event);
    if (event.type !== "permission" || event.permission.answer) continue;
    const { id, tool } = event.permission;
    assert.deepEqual((await turn.refresh()).pending, [event.permission]);
    await (tool.title === "echo yes" ? turn.approve({ request: id }) : turn.deny());
  }
  const { state, reply, files, endedAt } = turn.info;
  assert.deepEqual([state, files], ["completed", [{ path: "/home/user/a.txt", type: "added" }]]);
  assert.match(reply, /\["small", \["my_tools"\]\]/);
  assert.ok(endedAt instanceof Date && events.every(({ number, time }, i) => number === i + 1 && time instanceof Date));
  assert.match(events.map((event) => (event.type === "text" ? event.text : "")).join(""), /^yes\nrefused\n/);
  assert.equal(inspect(turn), `Turn(${turn.id}, completed)`);
  await assertFails(turn.approve(), ConflictError, "conflict");

  using via = await relay();
  const attached = await via.client.turns.get(turn.id);
  via.cutAfter = 1000;
  assert.deepEqual(await all(attached.events({ after: 2 })), events.slice(2));
  assert.match(via.sent, /^Last-Event-ID: \d+/im);
  const again: TurnEvent[] = [];
  assert.deepEqual([await turn.wait({ onEvent: (event) => again.push(event) }), again], [attached.info, events]);

  const found = [box.prompt(orders, { turn: "mine" }), box.turn(), box.turn(1), box.turn("mine", { session: "main" })];
  for (const { id } of [...(await Promise.all(found)), ...(await box.turns())]) assert.equal(id, turn.id);
  await assertFails(box.turn(2), NotFoundError, "turn_not_found");

  await box.files.remove("a.txt");
  await using fork = (await box.fork(1, { turn: 1 }))[0];
  assert.equal(await fork.files.readText("a.txt"), "one\n");
  assert.equal((await box.rewind(turn)).snapshot, turn.info.checkpoint);
  await assertFails(box.rewind({ turn: 1, session: "other" }), NotFoundError, "turn_not_found");
});

test("a turn that fails or is cancelled is a result", async () => {
  const waiting = await box.prompt("wait never");
  await assert.rejects(waiting.wait({ signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual(
    (await box.turns({ unended: true })).map(({ id }) => id),
    [waiting.id],
  );
  assert.equal((await waiting.cancel()).state, "cancelled");
  const { id, state, error } = await (await box.prompt("fail")).wait();
  assert.match(`${state}: ${error ?? ""}`, /^failed: .*the model is away/);

  const newest = { sandbox: box.id, order: "newest", limit: 1 } as const;
  const { items, nextCursor } = await client.turns.page(newest);
  const older = await client.turns.page({ ...newest, cursor: nextCursor });
  assert.deepEqual(
    [...items, ...older.items, ...(await client.turns.list(newest))].map((turn) => turn.id),
    [id, waiting.id, id],
  );
});

test("the catalogue has one default", async () => {
  assert.equal((await client.harnesses()).filter((entry) => entry.default).length, 1);
});
