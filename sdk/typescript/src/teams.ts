import { Resource } from "./http/resource.js";
import type { CallOptions, Duration, ListOptions } from "./options.js";
import type { Isolation } from "./sandboxes/types.js";

/** Owns sandboxes and keys, and sees no other team's. */
export interface Team {
  id: string;
  name: string;
  createdAt: Date;
  /** All that its sandboxes may reach, or null if there is no bound. */
  ceiling: string[] | null;
  /** The audit log keeps output, file bodies and query strings. */
  auditContent: boolean;
  /** For how many seconds its automatic snapshots are kept, or 0 if the server's schedule says. */
  retention: number;
  /** None of its sandboxes and snapshots can be deleted or expire. */
  legalHold: boolean;
  /** Where its own key is, if it has brought one. */
  key?: string;
  /** Why that key counts as revoked, while it does. */
  keyError?: string;
  /** The only kind of wall behind which its sandboxes start. */
  requireIsolation?: Isolation;
}

/** What is left out stays as it is. */
export interface TeamChange extends CallOptions {
  /** Replaces the ceiling. An empty one allows nothing, and null lifts it. It takes an operator. */
  ceiling?: readonly string[] | null;
  auditContent?: boolean;
  /** 0 goes back to the server's schedule. */
  retention?: Duration;
  /** Lifting it takes an operator. */
  legalHold?: boolean;
  /** The path of an age identity on the server, or the URL of a key in a KMS. An empty one goes back to the server's. */
  key?: string;
  /** Seals the team's data keys anew. No data is rewritten. */
  rotateKey?: boolean;
  /** An empty one requires none, which takes an operator. */
  requireIsolation?: Isolation;
}

/** The server's teams. */
export class Teams extends Resource {
  /** Makes one, or returns the one that has the name. */
  async create(name: string, options?: CallOptions): Promise<Team> {
    return this.submit("POST", this.at(), { ...options, name });
  }

  async list(options: ListOptions = {}): Promise<Team[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Returns when the change binds the team's running sandboxes. */
  async update(ref: string, { ceiling, ...change }: TeamChange): Promise<Team> {
    return this.submit("PATCH", this.at(ref), { ...change, ...(ceiling === null ? { noCeiling: true } : { ceiling }) });
  }

  /** Deletes one that has no sandboxes, with its keys. */
  async delete(ref: string, options?: CallOptions): Promise<void> {
    return this.erase(ref, options);
  }
}
