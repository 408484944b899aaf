import { step } from "../http/address.js";
import { Resource } from "../http/resource.js";
import type { Transport } from "../http/transport.js";
import { Job } from "../job.js";
import type { BatchInfo, BatchOptions, Comparison, Task, TaskResult } from "../models.js";
import type { CallOptions, ListOptions, Ordered, Page, PageOptions } from "../options.js";
import type { BatchWaitOptions } from "./types.js";

/** A handle on a batch, which runs on whether or not any client holds one. Iterating it gives its results as they come. */
export class Batch extends Job<BatchInfo, TaskResult> {
  /** @internal */
  constructor(transport: Transport, info: BatchInfo) {
    super(transport, "/v1/batches", info);
  }

  /** Waits for its end. A task that fails is a result. */
  async wait({ onResult, signal }: BatchWaitOptions = {}): Promise<BatchInfo> {
    return this.end(this.info.done, onResult, signal);
  }

  /** Lists the results so far, and waits for no more. */
  async results(options: ListOptions = {}): Promise<TaskResult[]> {
    return this.transport.list(`${this.path}/results`, {}, options);
  }
}

/** The team's batches. */
export class Batches extends Resource {
  /** Runs each task in a sandbox of its own. It returns once every task is known to be well formed. */
  async start(tasks: readonly Task[], { sandbox, ...options }: BatchOptions = {}): Promise<Batch> {
    // The options of a create may come with their signal, which is no setting.
    const settings = sandbox && { ...sandbox, signal: undefined };
    return new Batch(this.transport, await this.submit("POST", this.at(), { ...options, tasks, sandbox: settings }));
  }

  /** Finds one by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<Batch> {
    return new Batch(this.transport, await this.show(this.at(ref), options));
  }

  /** Lists them, by default oldest first. */
  async list({ order, ...options }: ListOptions & Ordered = {}): Promise<Batch[]> {
    return (await this.transport.list<BatchInfo>(this.at(), { order }, options)).map(
      (info) => new Batch(this.transport, info),
    );
  }

  /** Fetches one page of that list. */
  async page({ signal, ...query }: PageOptions = {}): Promise<Page<Batch>> {
    return this.transport.page(this.at(), query, signal, (info: BatchInfo) => new Batch(this.transport, info));
  }

  /** Compares two, by their IDs or names, task by task. */
  async compare(before: string, after: string, options?: CallOptions): Promise<Comparison> {
    return this.show(`${this.at(before)}/compare${step(after)}`, options);
  }

  /** Deletes one that has ended, with its results and its own volume. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
