import { ReadableFiles } from "./files/readable.js";
import { Resource } from "./http/resource.js";
import type { SnapshotInfo } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export interface SnapshotFilter extends ListOptions {
  /** A sandbox's name or ID. An ID works even for a deleted sandbox. */
  sandbox?: string;
  reason?: SnapshotInfo["reason"];
}

/** Manages snapshots. `box.snapshot()` takes a snapshot, and `Sandbox.create({ from })` starts from a snapshot. */
export class Snapshots extends Resource {
  /** Lists snapshots, oldest first. */
  async list({ sandbox, reason, ...options }: SnapshotFilter = {}): Promise<SnapshotInfo[]> {
    return this.transport.list(this.pathTo(), { sandbox, reason }, options);
  }

  /** Finds a snapshot by its ID or name. */
  async get(ref: string, options?: CallOptions): Promise<SnapshotInfo> {
    return this.getJson(this.pathTo(ref), options);
  }

  /** Gives read access to a snapshot's files, without starting a sandbox. */
  files(ref: string): ReadableFiles {
    return new ReadableFiles(this.transport, this.pathTo(ref));
  }

  /** Deletes a snapshot. Sandboxes that were created from the snapshot keep working. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
