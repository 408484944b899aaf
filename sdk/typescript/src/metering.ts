import { Resource } from "./http/resource.js";
import type { QuotaOptions, QuotaStatus } from "./models.js";
import type { CallOptions } from "./options.js";

/** Filters and groups a usage report. */
export interface UsageOptions extends CallOptions {
  /** What to group the report by. The default is sandbox. */
  by?: readonly ("team" | "key" | "sandbox" | "model" | "day" | "hour")[];
  /**
   * A team's ID or name, or `*` for every team. The default is the API key's own team, and only an operator can name
   * another team.
   */
  team?: string;
  /** An API key's ID. */
  key?: string;
  /** A sandbox's name or ID. An ID works even for a deleted sandbox. */
  sandbox?: string;
  /** The report starts at the beginning of the hour that contains this time. */
  since?: Date;
  /** The report stops at the end of the last hour that began before this time. */
  until?: Date;
}

/** Manages quotas. A quota's owner is a team (by ID or name) or an API key (by ID). */
export class Quotas extends Resource {
  /** Returns a quota, and how much of it is in use. */
  async get(owner: string, options?: CallOptions): Promise<QuotaStatus> {
    return this.getJson(this.pathTo(owner), options);
  }

  /**
   * Replaces a whole quota, so `{}` removes every limit. Only an operator can set a team's quota, and only an admin can
   * set a key's quota.
   */
  async set(owner: string, quota: QuotaOptions): Promise<QuotaStatus> {
    return this.sendJson("PUT", this.pathTo(owner), { ...quota });
  }
}
