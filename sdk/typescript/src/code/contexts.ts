import { Resource } from "../http/resource.js";
import type { ContextInfo, ContextOptions } from "../models.js";
import type { CallOptions } from "../options.js";

/** A sandbox's contexts. Each language has one without any call here. */
export class Contexts extends Resource {
  /** Makes one, and waits until its kernel is ready. */
  async create(options: ContextOptions = {}): Promise<ContextInfo> {
    return this.submit("POST", this.at(), { ...options });
  }

  /** Lists them, oldest first. */
  async list(options: CallOptions = {}): Promise<ContextInfo[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Ends its cells and processes, and gives it a new kernel. */
  async restart(ref: string, { signal }: CallOptions = {}): Promise<ContextInfo> {
    return this.transport.json({ method: "POST", path: `${this.at(ref)}/restart`, signal });
  }

  /** Ends its cells and processes. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
