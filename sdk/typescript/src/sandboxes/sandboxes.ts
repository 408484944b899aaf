import type { Client } from "../client.js";
import { hasCode } from "../errors.js";
import { pathSegment, type Query } from "../http/address.js";
import { idempotencyKey } from "../http/transport.js";
import type { CreateOptions, Measurements, SandboxInfo } from "../models.js";
import type { CallOptions, Page, PageOptions } from "../options.js";
import { undoTimeoutMs } from "../signals.js";
import { Sandbox } from "./sandbox.js";
import type { SandboxFilter } from "./types.js";

const path = "/v1/sandboxes";

function queryOf({ state, labels = {}, search, lineage, order }: SandboxFilter): Query {
  return { state, search, lineage, order, label: Object.entries(labels).map(([key, value]) => `${key}=${value}`) };
}

/** Manages the team's sandboxes. */
export class Sandboxes {
  readonly #client: Client;

  /** @internal */
  constructor(client: Client) {
    this.#client = client;
  }

  /**
   * Creates a running sandbox, or returns the existing sandbox with that name. Aborting the call deletes what the call
   * created.
   */
  async create({ signal, ...json }: CreateOptions = {}): Promise<Sandbox> {
    signal?.throwIfAborted();
    const call = { method: "POST", path, json, headers: { "Idempotency-Key": idempotencyKey() } } as const;
    try {
      const [info, status] = await this.#client.transport.jsonWithStatus<SandboxInfo>({ ...call, signal });
      return new Sandbox(this.#client, info, status === 201);
    } catch (error) {
      if (signal?.aborted) {
        const headers = { ...call.headers, "Paddock-Withdraw": "true" };
        const withdrawal = this.#client.transport.callAndDiscard({
          ...call,
          headers,
          signal: AbortSignal.timeout(undoTimeoutMs),
        });
        await withdrawal.catch(() => undefined); // the caller expects the abort's error, not this one
      }
      throw error;
    }
  }

  /** Finds a sandbox by its ID or name, without resuming it. */
  async get(ref: string, { signal }: CallOptions = {}): Promise<Sandbox> {
    const info = await this.#client.transport.json<SandboxInfo>({
      method: "GET",
      path: path + pathSegment(ref),
      signal,
    });
    return new Sandbox(this.#client, info, false);
  }

  /** Finds a sandbox by its ID or name, and resumes it if it is paused. */
  async connect(ref: string, options: CallOptions = {}): Promise<Sandbox> {
    const box = await this.get(ref, options);
    try {
      if (box.info.state === "paused" || box.info.state === "pausing") await box.resume(options);
    } catch (error) {
      // A key without permission to resume the sandbox still resumes it implicitly, with its first call.
      if (!hasCode(error, "forbidden")) throw error;
    }
    return box;
  }

  /** Lists sandboxes without resuming them, oldest first by default. */
  async list(filter: SandboxFilter = {}): Promise<Sandbox[]> {
    const records = await this.#client.transport.list<SandboxInfo>(path, queryOf(filter), filter);
    return records.map((info) => new Sandbox(this.#client, info, false));
  }

  /** Fetches one page of the list of sandboxes. */
  async page({ cursor, limit, ...filter }: SandboxFilter & PageOptions = {}): Promise<Page<Sandbox>> {
    const handle = (info: SandboxInfo): Sandbox => new Sandbox(this.#client, info, false);
    return this.#client.transport.page(path, { ...queryOf(filter), cursor, limit }, filter.signal, handle);
  }

  /**
   * Returns the recent usage samples of up to 100 sandboxes, or only the `last` so many samples of each. Sandboxes that
   * are not running are omitted, and are not resumed.
   */
  async measurements(
    refs: readonly string[],
    { last, signal }: CallOptions & { last?: number } = {},
  ): Promise<Measurements[]> {
    return refs.length > 0 ? this.#client.transport.list("/v1/measurements", { sandbox: refs, last }, { signal }) : [];
  }

  /** Deletes a sandbox by its ID or name. */
  async delete(ref: string, { signal }: CallOptions = {}): Promise<void> {
    return this.#client.transport.callAndDiscard({ method: "DELETE", path: path + pathSegment(ref), signal });
  }
}
