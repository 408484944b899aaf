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

/** Polls until the condition holds. The deadline only turns a hang into an error. */
export async function until(condition) {
  for (const deadline = Date.now() + 120_000; !(await condition()); await setTimeout(50)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${condition}`);
  }
}

/** Requests a getHost URL from the server, as if wildcard DNS pointed there. */
export async function visit(box, port, headers = {}) {
  const request = get(process.env.E2B_API_URL, { headers: { Host: box.getHost(port), ...headers } });
  const [reply] = await once(request, "response");
  return { status: reply.statusCode, body: await text(reply) };
}

/** Returns the X-Test header that the host receives, or "-" if the host cannot be reached. */
export async function headerAt(box, host) {
  return [...(await sh(box, `curl -sf -H 'X-Test: own' https://${host} || echo -`))].reverse().join("");
}
