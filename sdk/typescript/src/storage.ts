import { Resource } from "./http/resource.js";
import type { Collected, StorageInfo, StorageReport } from "./models.js";
import type { CallOptions } from "./options.js";

/** Manages the storage that holds snapshots, templates and volumes. */
export class SnapshotStorage extends Resource {
  /** Returns the snapshot schedule, and the space that snapshots use. */
  async get(options?: CallOptions): Promise<StorageInfo> {
    return this.getJson(this.pathTo(), options);
  }

  /** Verifies every team's snapshots by reading them back. With `quick`, it checks only that the data exists. */
  async check({ quick, signal }: CallOptions & { quick?: boolean } = {}): Promise<StorageReport> {
    return this.transport.json({
      method: "POST",
      path: this.pathTo("check"),
      query: { quick },
      idempotent: true,
      signal,
    });
  }

  /** Frees unused storage now, instead of within the next few minutes. */
  async collect({ signal }: CallOptions = {}): Promise<Collected> {
    return this.transport.json({ method: "POST", path: this.pathTo("collect"), idempotent: true, signal });
  }
}
