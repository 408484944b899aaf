import { Resource } from "./http/resource.js";
import type { CallOptions } from "./options.js";

/** How snapshots are kept, and how much they take. Sizes are in bytes, and durations in seconds. */
export interface StorageInfo {
  /** Which automatic snapshots are kept. The first tier is also how often they are taken. */
  schedule: Tier[];
  /** The age at which the team's last automatic snapshots go. */
  retention: number;
  /** The least time between rolling checkpoints, or 0 if there are none. */
  checkpointEvery: number;
  /** The most memory and disk that a sandbox may use and still get them. */
  checkpointMax: number;
  team: Stored;
  /** Of every team. Only an operator sees it. */
  all?: Stored;
}

/** Keeps one snapshot of `every` so long, until it is as old as `for`. */
export interface Tier {
  every: number;
  for: number;
}

export interface Stored {
  snapshots: number;
  packs: number;
  bytes: number;
}

/** What a check found. */
export interface StorageReport extends Stored {
  /** Empty if every snapshot can be read whole. */
  problems: StorageProblem[];
  /** Objects that no record knows of. They do no harm, and are never deleted. */
  strays: string[];
}

export interface StorageProblem {
  team: string;
  snapshot?: string;
  message: string;
}

/** What a collection did. */
export interface Collected {
  /** Packs. */
  deleted: number;
  /** Packs of which only a part was still needed. */
  rewritten: number;
  freed: number;
}

/** Where snapshots, templates and volumes are stored. */
export class SnapshotStorage extends Resource {
  async get(options?: CallOptions): Promise<StorageInfo> {
    return this.show(this.at(), options);
  }

  /** Reads every team's snapshots back. With `quick` it only makes sure that all is there. */
  async check({ quick, signal }: CallOptions & { quick?: boolean } = {}): Promise<StorageReport> {
    return this.transport.json({ method: "POST", path: this.at("check"), query: { quick }, idempotent: true, signal });
  }

  /** Frees now what would be freed within minutes. */
  async collect({ signal }: CallOptions = {}): Promise<Collected> {
    return this.transport.json({ method: "POST", path: this.at("collect"), idempotent: true, signal });
  }
}
