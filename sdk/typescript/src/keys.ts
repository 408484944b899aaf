import type { TeamOption } from "./audit.js";
import { Resource } from "./http/resource.js";
import type { Key, KeyOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export type Scope = "read" | "exec" | "manage" | "admin" | "operator";

/** API keys. */
export class Keys extends Resource {
  async create(options: KeyOptions = {}): Promise<Key & { secret: string }> {
    return this.submit("POST", this.at(), { ...options });
  }

  async list({ team, ...options }: TeamOption & ListOptions = {}): Promise<Key[]> {
    return this.transport.list(this.at(), { team }, options);
  }

  /** Ends a key, and the calls that it has under way. */
  async revoke(id: string, options?: CallOptions): Promise<void> {
    return this.erase(id, options);
  }
}
