import { Resource } from "./http/resource.js";
import type { CallOptions, Size } from "./options.js";

/** What models have read and written. */
export interface Tokens {
  /** With those that were cached. */
  input: number;
  /** The part of the input that the provider read from its cache. */
  cached: number;
  /** With reasoning. */
  output: number;
}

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

/** What was used by one group. Of the optional fields it has those that it was grouped by. */
export interface Metered {
  team?: string;
  teamName?: string;
  /** The key that made the sandbox. */
  key?: string;
  keyName?: string;
  /** Storage goes to the first sandbox of a lineage, to a volume, or for templates to none. */
  sandbox?: string;
  /** While it exists. */
  sandboxName?: string;
  model?: string;
  /** Of the hour or day, in UTC. */
  start?: Date;
  /** How long sandboxes ran. */
  seconds: number;
  /** That time, by the CPUs that they had. */
  cpuSeconds: number;
  /** That time, by the GiB of memory that they had. */
  memoryGibSeconds: number;
  storageGibSeconds: number;
  gpuSeconds: number;
  /** What the gateway carried, both ways. */
  egressBytes: number;
  tokens: Tokens;
  /** At the operator's prices of the time. */
  cost: number;
}

export interface UsageReport {
  items: Metered[];
  total: Metered;
  /** The operator's, as they were set. */
  prices: string[];
}

/** Bounds a team or a key. What is absent or 0 has no bound. */
export interface Quota {
  /** How many may run at once. */
  sandboxes?: number;
  /** Of those together, as `memory` is. */
  cpus?: number;
  memory?: number;
  /** At this cost within a period its sandboxes pause, and none starts. */
  spend?: number;
  /** In UTC. The default is the month. */
  period?: "day" | "month" | "total";
}

export interface QuotaOptions extends CallOptions, Omit<Quota, "memory"> {
  memory?: Size;
}

/** A quota, and how much of it is taken. */
export interface QuotaStatus {
  /** The ID of a team or key. */
  owner: string;
  quota: Quota;
  /** What is 0 is absent. */
  used: Quota;
  /** The spend has reached its cap. */
  capped: boolean;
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
