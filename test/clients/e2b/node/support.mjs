import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { afterEach } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Sandbox } from "e2b";

afterEach(async () => {
  for (const left of await Sandbox.list().nextItems()) await Sandbox.kill(left.sandboxId);
});

export const newName = () => `n${randomUUID().slice(0, 8)}`;

export const sh = async (box, script, options) => (await box.commands.run(script, options)).stdout.trim();

/** Its deadline only turns a hang into an error. */
export async function until(condition) {
  for (const deadline = Date.now() + 120_000; !(await condition()); await setTimeout(50)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${condition}`);
  }
}

/** Calls a getHost URL as wildcard DNS would lead it. */
export async function visit(box, port, headers = {}) {
  const request = get(process.env.E2B_API_URL, { headers: { Host: box.getHost(port), ...headers } });
  const [reply] = await once(request, "response");
  return { status: reply.statusCode, body: await text(reply) };
}

/** What the host is sent as X-Test, or "-" if it cannot be reached. */
export async function headerAt(box, host) {
  return [...(await sh(box, `curl -sf -H 'X-Test: own' https://${host} || echo -`))].reverse().join("");
}
