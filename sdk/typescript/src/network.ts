import { Resource } from "./http/resource.js";
import type { NetworkChange, NetworkInfo } from "./models.js";
import type { CallOptions } from "./options.js";

/**
 * Manages a sandbox's network rules, secrets and gateway limits. A change returns when it is in force, and when the
 * connections that it forbids have closed.
 */
export class Network extends Resource {
  /** Returns what the sandbox is allowed to reach. */
  async get(options?: CallOptions): Promise<NetworkInfo> {
    return this.getJson(this.pathTo(), options);
  }

  /** Makes several changes atomically. */
  async update(change: NetworkChange): Promise<NetworkInfo> {
    return this.sendJson("PATCH", this.pathTo(), { ...change });
  }

  /** Adds allow rules ahead of the existing rules. */
  async allow(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, allow: [rules].flat() });
  }

  /** Adds deny rules ahead of the existing rules. */
  async deny(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, deny: [rules].flat() });
  }

  /** Removes rules. */
  async remove(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, remove: [rules].flat() });
  }

  /** Lets the sandbox use secrets. Each is NAME or VARIABLE=NAME. */
  async grant(secrets: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, grant: [secrets].flat() });
  }

  /** Stops the sandbox from using the named secrets. */
  async revoke(secrets: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, revoke: [secrets].flat() });
  }
}
