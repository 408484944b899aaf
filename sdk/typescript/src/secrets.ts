import { Resource } from "./http/resource.js";
import type { Secret, SecretOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";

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
