import type { Query } from "./http/address.js";
import { follow } from "./http/events.js";
import { Resource } from "./http/resource.js";
import type { CallOptions, ListOptions } from "./options.js";
import type { ByteStream } from "./streams.js";

/** One thing that happened. */
export interface AuditEvent {
  /** The version of this format. */
  v: number;
  /** Counts from 1 in each team's log, in the order of arrival. */
  sequence: number;
  time: Date;
  team: string;
  /** Such as `net.request`. */
  type: string;
  /** The ID of an API key, or `sandbox`, `server` or `visitor`. */
  actor: string;
  /** Where the call came from. */
  address?: string;
  sandbox?: string;
  /** The command, path, URL or name. */
  target?: string;
  outcome?: "ok" | "failed" | "allowed" | "denied";
  /** What decided. */
  rule?: string;
  /** As in the log, so its keys are in snake_case. */
  details?: Record<string, unknown>;
  traceId?: string;
  spanId?: string;
  parentId?: string;
  /** Only where the team keeps content. */
  content?: Record<string, string>;
  contentSalt?: string;
  contentHash?: string;
}

export interface TeamOption extends CallOptions {
  /** An ID or name. The default is the key's own, and only an operator can name another. */
  team?: string;
}

export interface AuditFilter extends TeamOption {
  /** An ID, or the name of one that has not been deleted. */
  sandbox?: string;
  /** Such as `net.refusal` or `net.*`. */
  types?: readonly string[];
  actor?: string;
  outcome?: AuditEvent["outcome"];
  since?: Date;
  until?: Date;
  /** A sequence to start after. */
  after?: number;
  /** Starts at the last so many, within `after` and `before`. */
  last?: number;
  /** A sequence to stop short of. With `last`, it pages backward. */
  before?: number;
  /** Words, each of which must be in the target or the details. */
  search?: string;
}

/** Commits the server to a team's log as it is now. */
export interface AuditCheckpoint {
  /** A signed note. Keep it elsewhere, to check later exports against. */
  checkpoint: string;
  events: number;
  /** The server's public key. */
  key: string;
}

/** How many events there were, over time. */
export interface AuditCounts {
  /** The seconds in each part of the time. */
  step: number;
  /** Oldest first. A part with no events has none. */
  items: AuditCount[];
}

/** Those of one type and outcome, in one part of the time. */
export interface AuditCount {
  start: Date;
  type: string;
  outcome?: AuditEvent["outcome"];
  count: number;
}

/** What went to one host, and what was kept from it. */
export interface HostTraffic {
  /** A name or an address. It is empty for all beyond the first 1000, and for refusals that were only counted. */
  host: string;
  /** Requests and tunnels. */
  allowed: number;
  refused: number;
  sent: number;
  received: number;
  /** The names of those that were sent there. */
  secrets: string[];
  lastAt: Date;
  /** The latest. */
  refusal?: Refusal;
}

/** Some traffic that the gateway did not pass. */
export interface Refusal {
  at: Date;
  target: string;
  reason: string;
  /** A rule that would have let it pass, if any can. */
  wouldAllow?: string;
}

export interface VerifyOptions extends TeamOption {
  /** An earlier one, which the log must still contain. */
  checkpoint?: string | undefined;
}

/** What a server found on checking its own log. */
export interface AuditVerdict {
  verified: boolean;
  /** What is wrong, if it is not verified. */
  error?: string;
  /** How many were read. */
  events: number;
  /** Of the log that was verified. */
  checkpoint?: string;
  /** The server's public key. */
  key: string;
}

function queryOf({ types, signal: _, ...filter }: AuditFilter): Query {
  return { ...filter, type: types };
}

/** The team's audit log. */
export class Audit extends Resource {
  /** Lists events, oldest first. */
  async list({ limit, ...filter }: AuditFilter & ListOptions = {}): Promise<AuditEvent[]> {
    return this.transport.list(this.at("events"), queryOf(filter), { limit, signal: filter.signal });
  }

  /** Gives each event, those to come too, until the loop is left or the signal aborts. */
  async *follow(filter: AuditFilter = {}): AsyncGenerator<AuditEvent, void> {
    for await (const { name, data } of follow(this.transport, this.at("follow"), queryOf(filter), filter.signal)) {
      if (name === "event") yield data as AuditEvent;
    }
  }

  /** Streams the whole log as JSON lines, the last of which is a signed checkpoint. `paddock audit verify` checks it. */
  async export({ team, signal }: TeamOption = {}): Promise<ByteStream> {
    return this.transport.stream({ method: "GET", path: this.at("export"), query: { team }, signal });
  }

  /** Divides the filter's time, or else that of its events, into `parts`, and counts the events in each. The default is 100. */
  async counts(filter: AuditFilter & { parts?: number } = {}): Promise<AuditCounts> {
    return this.transport.json({
      method: "GET",
      path: this.at("counts"),
      query: queryOf(filter),
      signal: filter.signal,
    });
  }

  /** Sums up traffic by host, the latest first. */
  async hosts({ signal, ...query }: TeamOption & Pick<AuditFilter, "sandbox" | "since"> = {}): Promise<HostTraffic[]> {
    return this.transport.list(this.at("hosts"), query, { signal });
  }

  /** Has the server check its whole log. One that fails is a result. To trust no server, verify an export. */
  async verify({ team, signal, ...json }: VerifyOptions = {}): Promise<AuditVerdict> {
    return this.transport.json({
      method: "POST",
      path: this.at("verify"),
      query: { team },
      json,
      idempotent: true,
      signal,
    });
  }

  /** Signs the log. */
  async checkpoint({ team, signal }: TeamOption = {}): Promise<AuditCheckpoint> {
    return this.transport.json({ method: "GET", path: this.at("checkpoint"), query: { team }, signal });
  }
}
