import { ReadableFiles } from "./files/readable.js";
import { Resource } from "./http/resource.js";
import type { CallOptions, ListOptions } from "./options.js";
import type { Isolation } from "./sandboxes/types.js";

export interface SnapshotOptions extends CallOptions {
  /** Works wherever its ID does. */
  name?: string;
  /** Leaves out memory and processes. */
  filesOnly?: boolean;
}

/** The record of a snapshot. */
export interface SnapshotInfo {
  id: string;
  name?: string;
  /** The sandbox that it was taken of. */
  sandbox: string;
  /** The ID of that sandbox's first ancestor. */
  lineage: string;
  /** The nearest earlier snapshot that it descends from and that is still kept. */
  parent?: string;
  /** All but `requested` are automatic. */
  reason: "requested" | "rolling" | "pause" | "fork" | "rewind" | "start" | "turn" | "move";
  /** It is a checkpoint: it has memory and processes, and not only files. */
  memory: boolean;
  /** False for the moment in which that of a fork is still being stored. */
  durable: boolean;
  template: string;
  /** Its files start under any, and its memory under this alone. */
  isolation: Isolation;
  image: string;
  /** How many names differ from the template's. */
  files: number;
  /** How many files kept changing while a rolling snapshot read them. */
  unsettled: number;
  /** Of its files and memory. */
  size: number;
  /** What it added to the storage when it was taken. */
  added: number;
  createdAt: Date;
}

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
