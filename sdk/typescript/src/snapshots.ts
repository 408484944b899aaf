import { ReadableFiles } from "./files/readable.js";
import { Resource } from "./http/resource.js";
import type { SnapshotInfo } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export interface SnapshotFilter extends ListOptions {
  /** A name, or an ID that may be a deleted sandbox's. */
  sandbox?: string;
  reason?: SnapshotInfo["reason"];
}

/** The team's snapshots. `box.snapshot()` takes one, and `Sandbox.create({ from })` starts from one. */
export class Snapshots extends Resource {
  /** Lists them, oldest first. */
  async list({ sandbox, reason, ...options }: SnapshotFilter = {}): Promise<SnapshotInfo[]> {
    return this.transport.list(this.at(), { sandbox, reason }, options);
  }

  /** Describes one, by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<SnapshotInfo> {
    return this.show(this.at(ref), options);
  }

  /** Its files, which are read without starting it. */
  files(ref: string): ReadableFiles {
    return new ReadableFiles(this.transport, this.at(ref));
  }

  /** Deletes one. Sandboxes that were made from it go on working. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
