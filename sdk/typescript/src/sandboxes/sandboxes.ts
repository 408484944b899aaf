import type { Client } from "../client.js";
import { hasCode } from "../errors.js";
import { type Query, step } from "../http/address.js";
import { idempotencyKey } from "../http/transport.js";
import type { CreateOptions, Measurements, SandboxInfo } from "../models.js";
import type { CallOptions, Page, PageOptions } from "../options.js";
import { undoTime } from "../signals.js";
import { Sandbox } from "./sandbox.js";
import type { SandboxFilter } from "./types.js";

const path = "/v1/sandboxes";

function queryOf({ state, labels = {}, search, lineage, order }: SandboxFilter): Query {
  return { state, search, lineage, order, label: Object.entries(labels).map(([key, value]) => `${key}=${value}`) };
}

/** The team's sandboxes. */
export class Sandboxes {
  readonly #client: Client;

  /** @internal */
  constructor(client: Client) {
    this.#client = client;
  }

  /** Returns a running sandbox: a new one, or the one that has the name. An abort deletes what the call has made. */
  async create({ signal, ...json }: CreateOptions = {}): Promise<Sandbox> {
    signal?.throwIfAborted();
    const call = { method: "POST", path, json, headers: { "Idempotency-Key": idempotencyKey() } } as const;
    try {
      const [info, status] = await this.#client.transport.reply<SandboxInfo>({ ...call, signal });
      return new Sandbox(this.#client, info, status === 201);
    } catch (error) {
      if (signal?.aborted) {
        const headers = { ...call.headers, "Paddock-Withdraw": "true" };
        const withdrawal = this.#client.transport.done({ ...call, headers, signal: AbortSignal.timeout(undoTime) });
        await withdrawal.catch(() => undefined); // the caller expects the abort's own error
      }
      throw error;
    }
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

  /** Lists them, by default oldest first, and wakes none. */
  async list(filter: SandboxFilter = {}): Promise<Sandbox[]> {
    const records = await this.#client.transport.list<SandboxInfo>(path, queryOf(filter), filter);
    return records.map((info) => new Sandbox(this.#client, info, false));
  }

  /** Fetches one page of that list. */
  async page({ cursor, limit, ...filter }: SandboxFilter & PageOptions = {}): Promise<Page<Sandbox>> {
    const handle = (info: SandboxInfo): Sandbox => new Sandbox(this.#client, info, false);
    return this.#client.transport.page(path, { ...queryOf(filter), cursor, limit }, filter.signal, handle);
  }

  /** Gives the recent usage of up to 100, or the `last` so many samples of each. It leaves out those that do not run, and wakes none. */
  async measurements(
    refs: readonly string[],
    { last, signal }: CallOptions & { last?: number } = {},
  ): Promise<Measurements[]> {
    return refs.length > 0 ? this.#client.transport.list("/v1/measurements", { sandbox: refs, last }, { signal }) : [];
  }

  /** Deletes one by its ID or name. */
  async delete(ref: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#client.transport.done({ method: "DELETE", path: path + step(ref), signal });
  }
}
