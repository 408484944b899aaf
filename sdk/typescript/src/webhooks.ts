import { concat, fromBase64, newDecoder, toBytes } from "./bytes.js";
import { invalid, PaddockError } from "./errors.js";
import { Resource } from "./http/resource.js";
import { fromWire } from "./http/wire.js";
import type { AuditEvent, Webhook } from "./models.js";
import type { CallOptions } from "./options.js";

/** The team's webhooks. */
export class Webhooks extends Resource {
  /** Has events of some types, such as `net.refusal` or `sandbox.*`, sent to a URL. */
  async create(url: string, events: readonly string[], options?: CallOptions): Promise<Webhook & { secret: string }> {
    return this.submit("POST", this.at(), { ...options, url, events });
  }

  /** Lists them, with how their deliveries stand. */
  async list(options: CallOptions = {}): Promise<Webhook[]> {
    return this.transport.list(this.at(), {}, options);
  }

  async delete(id: string, options?: CallOptions): Promise<void> {
    return this.erase(id, options);
  }
}

/** A request that a webhook was sent. */
export interface Delivery {
  /** As fetch or Node gives them. */
  headers: { get(name: string): string | null } | Record<string, string | string[] | undefined>;
  /** As it came, and not parsed. */
  body: string | Uint8Array;
}

/** How far the time of a delivery may be from ours, so that one cannot be replayed later. */
const tolerance = 5 * 60;

/** Returns a delivery's event, or throws with the code `invalid_signature` if the server did not send it just now. */
export async function verifyWebhook(secret: string, { headers, body }: Delivery): Promise<AuditEvent> {
  const encoded = /^whsec_([A-Za-z0-9+/]{43}=|(?:[A-Za-z0-9+/]{4})+)$/.exec(secret.trim())?.[1];
  if (!encoded)
    throw invalid("the secret is not a webhook's", "pass the one that came when it was made, with its whsec_");
  const header = (name: string): string => {
    const found: unknown =
      typeof headers.get === "function"
        ? headers.get(name)
        : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
    return typeof found === "string" ? found : "";
  };
  const refusal = (detail: string, hint: string): Error =>
    new PaddockError({ code: "invalid_signature", detail, hint });

  const [id, time, content] = [header("webhook-id"), header("webhook-timestamp"), toBytes(body)];
  const signed = concat([toBytes(`${id}.${time}.`), content]);
  const key = await crypto.subtle.importKey("raw", fromBase64(encoded), { name: "HMAC", hash: "SHA-256" }, false, [
    "verify",
  ]);
  for (const [, signature = ""] of header("webhook-signature").matchAll(/\bv1,([A-Za-z0-9+/]{43}=)/g)) {
    if (!(await crypto.subtle.verify("HMAC", key, fromBase64(signature), signed))) continue;
    if (Math.abs(Date.now() / 1000 - Number(time)) <= tolerance)
      return fromWire(JSON.parse(newDecoder().decode(content))) as AuditEvent;
    throw refusal("the delivery was not signed within five minutes of now", "check both clocks");
  }
  throw refusal("the delivery's signature does not match", "check the secret, and pass the body as it came");
}
