import assert from "node:assert/strict";
import { test } from "node:test";
import { AuthenticationError, Client, ForbiddenError, NotFoundError } from "@paddock-run/sdk";
import { assertFails } from "./support/setup.js";

const client = new Client();
const { url } = client.endpoint();

test("a team's key has its scopes, until it is revoked", async () => {
  const team = await client.teams.create("research");
  assert.deepEqual((await client.teams.update("research", { ceiling: [], auditContent: true })).ceiling, []);
  const changed = await client.teams.update(team.id, { ceiling: null, retention: "2d" });
  assert.deepEqual([changed.ceiling, changed.auditContent, changed.retention], [null, true, 2 * 86400]);
  const { secret, ...key } = await client.keys.create({ team: "research", scopes: ["read"], ttl: "1h" });
  assert.deepEqual(await client.keys.list({ team: team.id }), [key]);

  const reader = new Client({ url, apiKey: secret });
  assert.deepEqual(await reader.me(), { team: changed, key });
  const error = await assertFails(reader.sandboxes.create(), ForbiddenError, "forbidden");
  assert.deepEqual(
    [error.status, error.name, error.message],
    [403, "ForbiddenError", `${error.detail}; ${error.hint ?? ""}`],
  );
  await client.keys.revoke(key.id);
  await assertFails(reader.me(), AuthenticationError, "unauthenticated");
  await client.teams.delete(team.id);
  assert.ok((await client.teams.list()).every(({ id }) => id !== team.id));
});

test("the audit log is listed, followed, signed and exported, and calls join a trace", async () => {
  const team = await client.teams.create("audited");
  const { secret } = await client.keys.create({ team: team.id });
  const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
  const traced = new Client({ url, apiKey: secret, traceparent: () => `00-${traceId}-00f067aa0ba902b7-01` });
  const filter = { types: ["volume.create", "volume.delete"], since: new Date(0) };

  const following = traced.audit.follow(filter);
  const next = following.next();
  await traced.volumes.create("logged");
  const { value: event } = await next;
  await following.return();
  assert.deepEqual([event?.type, event?.traceId, event?.time instanceof Date], ["volume.create", traceId, true]);
  assert.deepEqual(await client.audit.list({ ...filter, team: "audited" }), [event]);
  assert.equal((await traced.audit.list({ limit: 1 })).length, 1);

  const { events } = await traced.audit.checkpoint();
  const lines = (await new Response(await traced.audit.export()).text()).trim().split("\n");
  assert.ok(events >= (event?.sequence ?? Infinity) && lines.length > events);
  assert.match(lines.at(-1) ?? "", /checkpoint/);
  await new Client({ url, apiKey: secret, traceparent: "bad\r\nHeader: x" }).volumes.delete("logged");
});

test("the audit log is searched, counted and verified", async () => {
  const team = await client.teams.create("counted");
  const { audit, volumes } = new Client({ url, apiKey: (await client.keys.create({ team: team.id })).secret });
  const first = await audit.verify();
  for (const name of ["sought-a", "sought-b", "sought-c", "other"]) await volumes.create(name);
  const filter = { types: ["volume.create"], search: "SOUGHT" };
  const [a, b, c] = await audit.list(filter);
  assert.ok(a && b && c);
  assert.deepEqual(await audit.list({ ...filter, before: c.sequence, last: 1 }), [b]);

  const hoursOn = (hours: number): Date => new Date(a.time.getTime() + hours * 3_600_000);
  const { step, items } = await audit.counts({ ...filter, since: hoursOn(-1.5), until: hoursOn(22.5), parts: 24 });
  assert.deepEqual([step, items.map(({ start, count }) => [start, count])], [3600, [[hoursOn(-0.5), 3]]]);

  const later = await client.audit.verify({ team: "counted", checkpoint: first.checkpoint });
  assert.ok(later.verified && later.events > c.sequence, later.error);
  assert.match((await client.audit.verify({ checkpoint: first.checkpoint })).error ?? "", /earlier checkpoint/);
});

test("a sign-in link is exchanged once for a session, which works until sign-out", async () => {
  // Imitate a browser, which sends the Origin header and stores cookies.
  let cookie = "";
  const page = (apiKey: string): Client =>
    new Client({
      url,
      apiKey,
      async fetch(address, init) {
        const headers = new Headers(init.headers);
        headers.set("Origin", url);
        headers.set("Cookie", cookie);
        const response = await fetch(address, { ...init, headers });
        cookie = response.headers.get("Set-Cookie")?.split(";")[0] ?? cookie;
        return response;
      },
    });
  const link = await client.sessions.link();
  const linked = page(new URL(link.url).hash.slice(1));
  const { token, expiresAt } = await linked.sessions.start();
  assert.ok(expiresAt > link.expiresAt);
  await assertFails(linked.sessions.start(), AuthenticationError, "unauthenticated");
  assert.deepEqual(await page(token).me(), await client.me());
  await assertFails(new Client({ url, apiKey: token }).me(), AuthenticationError, "unauthenticated");

  const ended = cookie;
  await page(token).sessions.end();
  cookie = ended;
  await assertFails(page(token).me(), AuthenticationError, "unauthenticated");
});

test("a volume is resized and copied", async () => {
  const volume = await client.volumes.create("data", { size: "1m" });
  await client.volumes.files("data").write("a", "kept");
  assert.equal((await client.volumes.resize("data", "2m")).size, 2 << 20);
  const copy = await client.volumes.create("data-copy", { from: "data" });
  await client.volumes.delete("data");
  assert.deepEqual([copy.parent, await client.volumes.files(copy.id).readText("a")], [volume.id, "kept"]);
  assert.equal((await client.volumes.get("data-copy")).id, copy.id);
  assert.ok((await client.volumes.list()).some(({ id }) => id === copy.id));
  await assertFails(client.volumes.get("data"), NotFoundError, "volume_not_found");
});

test("the server and its storage describe themselves", async () => {
  assert.ok((await client.server.get()).maxCpus > 0);
  assert.match(await client.server.metrics(), /^# HELP paddock_/m);
  assert.equal((await client.storage.get()).schedule[0]?.every, 60);
});
