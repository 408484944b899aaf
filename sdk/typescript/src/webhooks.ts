import { concat, fromBase64, newDecoder, toBytes } from "./bytes.js";
import { invalidRequest, PaddockError } from "./errors.js";
import { Resource } from "./http/resource.js";
import { fromWire } from "./http/wire.js";
import type { AuditEvent, Webhook } from "./models.js";
import type { CallOptions } from "./options.js";

/** Manages webhooks, which are URLs that receive audit events. */
export class Webhooks extends Resource {
  /** Creates a webhook, and returns it with its secret. `events` lists types such as `net.refusal` or `sandbox.*`. */
  async create(url: string, events: readonly string[], options?: CallOptions): Promise<Webhook & { secret: string }> {
    return this.sendJson("POST", this.pathTo(), { ...options, url, events });
  }

  /** Lists the webhooks, with the state of their deliveries. */
  async list(options: CallOptions = {}): Promise<Webhook[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Deletes the webhook with the given ID. */
  async delete(id: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(id, options);
  }
}

/** An HTTP request that a webhook received. */
export interface Delivery {
  /** The headers, as fetch or Node provides them. */
  headers: { get(name: string): string | null } | Record<string, string | string[] | undefined>;
  /** The raw body, before any parsing. */
  body: string | Uint8Array;
}

/** How far a delivery's timestamp may be from the present. This stops a delivery from being replayed later. */
const toleranceSeconds = 5 * 60;

/**
 * Verifies a delivery and returns its event. Throws an error with the code `invalid_signature` unless the server signed
 * the delivery within the last five minutes.
 */
export async function verifyWebhook(secret: string, { headers, body }: Delivery): Promise<AuditEvent> {
  const encoded = /^whsec_([A-Za-z0-9+/]{43}=|(?:[A-Za-z0-9+/]{4})+)$/.exec(secret.trim())?.[1];
  if (!encoded) {
    throw invalidRequest(
      "this is not a webhook secret",
      "pass the secret from webhooks.create, including its whsec_ prefix",
    );
  }
  const header = (name: string): string => {
    const found: unknown =
      typeof headers.get === "function"
        ? headers.get(name)
        : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
    return typeof found === "string" ? found : "";
  };
  const invalidSignature = (detail: string, hint: string): Error =>
    new PaddockError({ code: "invalid_signature", detail, hint });

  const id = header("webhook-id");
  const time = header("webhook-timestamp");
  const content = toBytes(body);
  const signed = concat([toBytes(`${id}.${time}.`), content]);
  const key = await crypto.subtle.importKey("raw", fromBase64(encoded), { name: "HMAC", hash: "SHA-256" }, false, [
    "verify",
  ]);
  for (const [, signature = ""] of header("webhook-signature").matchAll(/\bv1,([A-Za-z0-9+/]{43}=)/g)) {
    if (!(await crypto.subtle.verify("HMAC", key, fromBase64(signature), signed))) continue;
    if (Math.abs(Date.now() / 1000 - Number(time)) <= toleranceSeconds) {
      return fromWire(JSON.parse(newDecoder().decode(content))) as AuditEvent;
    }
    throw invalidSignature("the delivery was not signed within five minutes of now", "check both clocks");
  }
  throw invalidSignature(
    "the delivery's signature does not match",
    "check the secret, and pass the raw, unparsed body",
  );
}
