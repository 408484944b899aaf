import { Resource } from "./http/resource.js";
import type { Secret, SecretOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

/** Manages secrets: credentials that sandboxes can use but never read. */
export class Secrets extends Resource {
  /** Creates or rotates a secret. It returns when no running sandbox can use the old value any more. */
  async set(name: string, value: string, options: SecretOptions = {}): Promise<Secret> {
    return this.sendJson("POST", this.pathTo(), { ...options, name, value });
  }

  /** Lists the secrets, without their values. */
  async list(options: ListOptions = {}): Promise<Secret[]> {
    return this.transport.list(this.pathTo(), {}, options);
  }

  /** Deletes a secret, revokes it from every sandbox, and aborts the requests that carry it. */
  async delete(name: string, options?: CallOptions): Promise<void> {
    return this.deleteMember(name, options);
  }
}
