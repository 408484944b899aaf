import { Resource } from "./http/resource.js";
import type { CallOptions, ListOptions } from "./options.js";

/** Describes a credential. Its value can never be read back. */
export interface Secret {
  id: string;
  name: string;
  scope: string[];
  header?: string;
  /** Rises each time that it is set. */
  version: number;
  createdAt: Date;
  updatedAt: Date;
}

export interface SecretOptions extends CallOptions {
  /** Rules that say where it may be sent. A rotation may leave it out. */
  scope?: readonly string[];
  /** Set on every request in scope: a name, or `NAME: text` with `{secret}` in it. An empty one removes it. */
  header?: string;
}

/** The team's secrets, which sandboxes use and never see. */
export class Secrets extends Resource {
  /** Stores or rotates one, and returns when no running sandbox will use the old value again. */
  async set(name: string, value: string, options: SecretOptions = {}): Promise<Secret> {
    return this.submit("POST", this.at(), { ...options, name, value });
  }

  async list(options: ListOptions = {}): Promise<Secret[]> {
    return this.transport.list(this.at(), {}, options);
  }

  /** Revokes one from every sandbox, and cuts off the requests that carry it. */
  async delete(name: string, options?: CallOptions): Promise<void> {
    return this.erase(name, options);
  }
}
