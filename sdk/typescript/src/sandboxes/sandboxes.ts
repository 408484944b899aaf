import type { Client } from "../client.js";
import { hasCode } from "../errors.js";
import { step } from "../http/address.js";
import type { CallOptions } from "../options.js";
import { Sandbox } from "./sandbox.js";
import type { CreateOptions, SandboxFilter, SandboxInfo } from "./types.js";

const path = "/v1/sandboxes";

/** The team's sandboxes. */
export class Sandboxes {
  readonly #client: Client;

  /** @internal */
  constructor(client: Client) {
    this.#client = client;
  }

  /** Returns a running sandbox: a new one, or the one that has the name. */
  async create({ signal, ...json }: CreateOptions = {}): Promise<Sandbox> {
    const [info, status] = await this.#client.transport.reply<SandboxInfo>({ method: "POST", path, json, signal });
    return new Sandbox(this.#client, info, status === 201);
  }

  /** Finds one by its ID or name, and does not wake it. */
  async get(ref: string, { signal }: CallOptions = {}): Promise<Sandbox> {
    return new Sandbox(
      this.#client,
      await this.#client.transport.json({ method: "GET", path: path + step(ref), signal }),
      false,
    );
  }

  /** Finds one by its ID or name, and wakes it. */
  async connect(ref: string, options: CallOptions = {}): Promise<Sandbox> {
    const box = await this.get(ref, options);
    try {
      if (box.info.state === "paused" || box.info.state === "pausing") await box.resume(options);
    } catch (error) {
      // A key that may not resume it still wakes it with its first call.
      if (!hasCode(error, "forbidden")) throw error;
    }
    return box;
  }

  /** Lists them, oldest first, and wakes none. */
  async list({ state, labels = {}, ...options }: SandboxFilter = {}): Promise<Sandbox[]> {
    const label = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
    const records = await this.#client.transport.list<SandboxInfo>(path, { state, label }, options);
    return records.map((info) => new Sandbox(this.#client, info, false));
  }

  /** Deletes one by its ID or name. */
  async delete(ref: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#client.transport.done({ method: "DELETE", path: path + step(ref), signal });
  }
}
