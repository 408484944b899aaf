import type { Query } from "./http/address.js";
import { follow } from "./http/events.js";
import { Resource } from "./http/resource.js";
import type { AuditCheckpoint, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, VerifyOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";
import type { ByteStream } from "./streams.js";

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
