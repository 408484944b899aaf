import { pathSegment } from "../http/address.js";
import { Resource } from "../http/resource.js";
import type { Transport } from "../http/transport.js";
import { Job } from "../job.js";
import type { BatchInfo, BatchOptions, Comparison, Task, TaskResult } from "../models.js";
import type { CallOptions, ListOptions, Ordered, Page, PageOptions } from "../options.js";
import type { BatchWaitOptions } from "./types.js";

/** A handle for a batch. The batch continues even if no client has a handle. Iterating yields each result. */
export class Batch extends Job<BatchInfo, TaskResult> {
  /** @internal */
  constructor(transport: Transport, info: BatchInfo) {
    super(transport, "/v1/batches", info);
  }

  /** Waits for the batch to finish. A failed task does not make this throw. */
  async wait({ onResult, signal }: BatchWaitOptions = {}): Promise<BatchInfo> {
    return this.waitForEnd(this.info.done, onResult, signal);
  }

  /** Lists the results so far, without waiting for more. */
  async results(options: ListOptions = {}): Promise<TaskResult[]> {
    return this.transport.list(`${this.path}/results`, {}, options);
  }
}

/** Manages the team's batches. */
export class Batches extends Resource {
  /** Starts a batch that runs each task in a new sandbox. It returns as soon as every task has been validated. */
  async start(tasks: readonly Task[], { sandbox, ...options }: BatchOptions = {}): Promise<Batch> {
    // The caller may reuse the options of a create, whose signal must not be sent as a setting.
    const settings = sandbox && { ...sandbox, signal: undefined };
    return new Batch(
      this.transport,
      await this.sendJson("POST", this.pathTo(), { ...options, tasks, sandbox: settings }),
    );
  }

  /** Finds a batch by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<Batch> {
    return new Batch(this.transport, await this.getJson(this.pathTo(ref), options));
  }

  /** Lists batches, oldest first by default. */
  async list({ order, ...options }: ListOptions & Ordered = {}): Promise<Batch[]> {
    const infos = await this.transport.list<BatchInfo>(this.pathTo(), { order }, options);
    return infos.map((info) => new Batch(this.transport, info));
  }

  /** Fetches one page of the list of batches. */
  async page({ signal, ...query }: PageOptions = {}): Promise<Page<Batch>> {
    return this.transport.page(this.pathTo(), query, signal, (info: BatchInfo) => new Batch(this.transport, info));
  }

  /** Compares two batches task by task. Each is given by its ID or name. */
  async compare(before: string, after: string, options?: CallOptions): Promise<Comparison> {
    return this.getJson(`${this.pathTo(before)}/compare${pathSegment(after)}`, options);
  }

  /** Deletes a finished batch, its results and any volume that it owns. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
