import { Resource } from "./http/resource.js";
import type { CallOptions, Size } from "./options.js";

/** One entry of a sandbox's policy. */
export interface Rule {
  action: "allow" | "deny";
  /** Such as `pypi`, `*.example.com` or `GET,HEAD example.com/api/*`. */
  rule: string;
}

/** Bounds what a sandbox takes of the gateway. */
export interface Budget {
  /** Open at once. */
  maxConnections?: number;
  /** Different names that are ever looked up. */
  maxNames?: number;
  /** Bytes a second, both ways together. */
  maxBandwidth?: Size;
}

/** All that the sandboxes of a key or a team may ever reach. */
export interface Ceiling {
  /** The ID of the key or team. */
  of: string;
  rules: string[];
}

/** A secret that a sandbox may use. */
export interface Grant {
  name: string;
  variable: string;
  /** What the variable holds. It is worth nothing outside the sandbox. */
  placeholder: string;
  scope: string[];
}

/** What a sandbox may reach. */
export interface NetworkInfo extends Budget {
  /** The first that matches decides. Then come the secrets' scopes, and all else is denied. */
  rules: Rule[];
  secrets: Grant[];
  /** Traffic must be within each of them too. */
  ceilings: Ceiling[];
  /** The rules that each preset stands for on this server. */
  presets: Record<string, string[]>;
  maxBandwidth?: number;
}

/** Edits a sandbox's network, wholly or not at all, in the order of these fields. */
export interface NetworkChange extends CallOptions, Budget {
  /** Replaces the whole list. */
  rules?: readonly Rule[];
  remove?: readonly string[];
  /** Put before the other rules. */
  allow?: readonly string[];
  /** Put before those. */
  deny?: readonly string[];
  /** Names of secrets. */
  revoke?: readonly string[];
  /** Secrets, each NAME or VARIABLE=NAME. */
  grant?: readonly string[];
}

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
