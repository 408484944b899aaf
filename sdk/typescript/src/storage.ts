import { Resource } from "./http/resource.js";
import type { Collected, StorageInfo, StorageReport } from "./models.js";
import type { CallOptions } from "./options.js";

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
