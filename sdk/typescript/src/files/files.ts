import type { WatchInfo } from "../models.js";
import type { CallOptions } from "../options.js";
import type { Path } from "./types.js";
import { Watch } from "./watch.js";
import { WritableFiles } from "./writable.js";

/** A sandbox's files, worked on with the rights of its user. */
export class Files extends WritableFiles {
  /** The same files, worked on as another user. */
  as(user: string): Files {
    return new Files(this.transport, this.owner, user);
  }

  /** Starts recording changes. None that is made after it returns is missed. */
  async watch(path: Path, { recursive, signal }: CallOptions & { recursive?: boolean } = {}): Promise<Watch> {
    const info = await this.transport.json<WatchInfo>(this.about("POST", "/watches", path, signal, { recursive }));
    return new Watch(this.transport, this.owner, info);
  }
}
