import { Resource } from "../http/resource.js";
import type { ContextInfo, ContextOptions } from "../models.js";
import type { CallOptions } from "../options.js";

/** Manages a sandbox's contexts. Each language gets a default context automatically. */
export class Contexts extends Resource {
  /** Creates a context, and waits for its kernel to be ready. */
  async create(options: ContextOptions = {}): Promise<ContextInfo> {
    return this.sendJson("POST", this.pathTo(), { ...options });
  }

  /** Lists the contexts, oldest first. */
  async list(options: CallOptions = {}): Promise<ContextInfo[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Stops a context's cells and processes, and gives the context a new kernel. */
  async restart(ref: string, { signal }: CallOptions = {}): Promise<ContextInfo> {
    return this.transport.json({ method: "POST", path: `${this.pathTo(ref)}/restart`, signal });
  }

  /** Deletes a context, and stops its cells and processes. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(ref, options);
  }
}
