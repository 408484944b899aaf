import { Resource } from "./http/resource.js";
import type { NetworkChange, NetworkInfo } from "./models.js";
import type { CallOptions } from "./options.js";

/** A sandbox's rules, secrets and budget. A change returns when it binds, and the flows that it withdrew have closed. */
export class Network extends Resource {
  async get(options?: CallOptions): Promise<NetworkInfo> {
    return this.show(this.at(), options);
  }

  async update(change: NetworkChange): Promise<NetworkInfo> {
    return this.submit("PATCH", this.at(), { ...change });
  }

  /** Puts rules that allow before the others. */
  async allow(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, allow: [rules].flat() });
  }

  /** Puts rules that deny before the others. */
  async deny(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, deny: [rules].flat() });
  }

  /** Takes rules away. */
  async remove(rules: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, remove: [rules].flat() });
  }

  /** Lets it use secrets, each NAME or VARIABLE=NAME. */
  async grant(secrets: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, grant: [secrets].flat() });
  }

  /** Takes secrets away, by their names. */
  async revoke(secrets: string | readonly string[], options?: CallOptions): Promise<NetworkInfo> {
    return this.update({ ...options, revoke: [secrets].flat() });
  }
}
