import { Resource } from "./http/resource.js";
import type { QuotaOptions, QuotaStatus } from "./models.js";
import type { CallOptions } from "./options.js";

/** Selects and groups what has been metered. */
export interface UsageOptions extends CallOptions {
  /** The default is by sandbox. */
  by?: readonly ("team" | "key" | "sandbox" | "model" | "day" | "hour")[];
  /** An ID or name, or `*` for all. The default is the key's own, and only an operator can name another. */
  team?: string;
  /** An ID. */
  key?: string;
  /** A name, or an ID that may be a deleted sandbox's. */
  sandbox?: string;
  /** From the start of this hour. */
  since?: Date;
  /** To the end of the hour that began before this. */
  until?: Date;
}

/** Quotas, each by its owner: a key's ID, or a team's ID or name. */
export class Quotas extends Resource {
  async get(owner: string, options?: CallOptions): Promise<QuotaStatus> {
    return this.show(this.at(owner), options);
  }

  /** Replaces the whole of one, so `{}` lifts it. A team's takes an operator, and a key's an admin. */
  async set(owner: string, quota: QuotaOptions): Promise<QuotaStatus> {
    return this.submit("PUT", this.at(owner), { ...quota });
  }
}
