import type { WatchInfo } from "../models.js";
import type { CallOptions } from "../options.js";
import type { Path } from "./types.js";
import { Watch } from "./watch.js";
import { WritableFiles } from "./writable.js";

/** A sandbox's files, accessed with the permissions of the sandbox's default user. */
export class Files extends WritableFiles {
  /** Returns a view of the same files that uses another user's permissions and home directory. */
  as(user: string): Files {
    return new Files(this.transport, this.ownerPath, user);
  }

  /** Starts recording changes under a path. The watch sees every change that is made after this call returns. */
  async watch(path: Path, { recursive, signal }: CallOptions & { recursive?: boolean } = {}): Promise<Watch> {
    const info = await this.transport.json<WatchInfo>(this.fileCall("POST", "/watches", path, signal, { recursive }));
    return new Watch(this.transport, this.ownerPath, info);
  }
}
