import type { TeamOption } from "./audit.js";
import { Resource } from "./http/resource.js";
import type { Ceiling } from "./network.js";
import type { CallOptions, Duration, ListOptions } from "./options.js";
import type { Isolation } from "./sandboxes/types.js";

export type Scope = "read" | "exec" | "manage" | "admin" | "operator";

/** Describes an API key. */
export interface Key {
  id: string;
  team: string;
  name?: string;
  /** Shown once, when the key is made. */
  secret?: string;
  /** The start of the secret. */
  hint: string;
  scopes: Scope[];
  /** Its own, and those of the keys that it descends from. */
  ceilings: Ceiling[];
  /** The only kind of sandbox that it makes or works in. */
  requireIsolation?: Isolation;
  createdAt: Date;
  expiresAt: Date | null;
  revokedAt: Date | null;
}

export interface KeyOptions extends TeamOption {
  name?: string;
  /** The default is read, exec and manage. */
  scopes?: readonly Scope[];
  /** The default is no expiry. */
  ttl?: Duration;
  /** Rules that its sandboxes can never go beyond. An empty list allows nothing. */
  ceiling?: readonly string[];
  /** Keeps it, and the keys that it makes, out of every other kind of sandbox. */
  requireIsolation?: Isolation;
}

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
