import type { TeamOption } from "./audit.js";
import { Resource } from "./http/resource.js";
import type { Key, KeyOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

export type Scope = "read" | "exec" | "manage" | "admin" | "operator";

/** Manages API keys. */
export class Keys extends Resource {
  /** Creates an API key, and returns it with its secret. The secret cannot be fetched again. */
  async create(options: KeyOptions = {}): Promise<Key & { secret: string }> {
    return this.sendJson("POST", this.pathTo(), { ...options });
  }

  /** Lists a team's API keys, without their secrets. */
  async list({ team, ...options }: TeamOption & ListOptions = {}): Promise<Key[]> {
    return this.transport.list(this.pathTo(), { team }, options);
  }

  /** Revokes an API key, and aborts the calls that it has in progress. */
  async revoke(id: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(id, options);
  }
}
