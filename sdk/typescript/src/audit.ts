import type { Query } from "./http/address.js";
import { followEvents } from "./http/events.js";
import { Resource } from "./http/resource.js";
import type { AuditCheckpoint, AuditCounts, AuditEvent, AuditVerdict, HostTraffic, VerifyOptions } from "./models.js";
import type { CallOptions, ListOptions } from "./options.js";
import type { ByteStream } from "./streams.js";

export interface TeamOption extends CallOptions {
  /** A team's ID or name. The default is the API key's own team, and only an operator can name another team. */
  team?: string;
}

export interface AuditFilter extends TeamOption {
  /** A sandbox's ID, or the name of a sandbox that has not been deleted. */
  sandbox?: string;
  /** Event types or patterns, such as `net.refusal` or `net.*`. */
  types?: readonly string[];
  actor?: string;
  outcome?: AuditEvent["outcome"];
  since?: Date;
  until?: Date;
  /** Starts after the event with this sequence number. */
  after?: number;
  /** Starts at the last so many events between `after` and `before`. */
  last?: number;
  /** Stops before the event with this sequence number. Combine it with `last` to page backward. */
  before?: number;
  /** Words that must all appear in the event's target or details. */
  search?: string;
}

function queryOf({ types, signal: _, ...filter }: AuditFilter): Query {
  return { ...filter, type: types };
}

/** Reads the team's audit log. */
export class Audit extends Resource {
  /** Lists matching events, oldest first. */
  async list({ limit, ...filter }: AuditFilter & ListOptions = {}): Promise<AuditEvent[]> {
    return this.transport.list(this.pathTo("events"), queryOf(filter), { limit, signal: filter.signal });
  }

  /** Yields matching events, including future events, until you leave the loop or the signal aborts. */
  async *follow(filter: AuditFilter = {}): AsyncGenerator<AuditEvent, void> {
    for await (const { name, data } of followEvents(
      this.transport,
      this.pathTo("follow"),
      queryOf(filter),
      filter.signal,
    )) {
      if (name === "event") yield data as AuditEvent;
    }
  }

  /** Streams the whole log as JSON lines, ending with a signed checkpoint. `paddock audit verify` can check it. */
  async export({ team, signal }: TeamOption = {}): Promise<ByteStream> {
    return this.transport.stream({ method: "GET", path: this.pathTo("export"), query: { team }, signal });
  }

  /**
   * Counts events in each of `parts` time buckets (100 by default). The buckets span the filter's time range, or else
   * the range of the matching events.
   */
  async counts(filter: AuditFilter & { parts?: number } = {}): Promise<AuditCounts> {
    return this.transport.json({
      method: "GET",
      path: this.pathTo("counts"),
      query: queryOf(filter),
      signal: filter.signal,
    });
  }

  /** Summarizes network traffic by host, with the most recently contacted host first. */
  async hosts({ signal, ...query }: TeamOption & Pick<AuditFilter, "sandbox" | "since"> = {}): Promise<HostTraffic[]> {
    return this.transport.list(this.pathTo("hosts"), query, { signal });
  }

  /**
   * Asks the server to verify its whole log. A failed verification is returned instead of thrown. If you do not trust
   * the server, verify an export.
   */
  async verify({ team, signal, ...json }: VerifyOptions = {}): Promise<AuditVerdict> {
    return this.transport.json({
      method: "POST",
      path: this.pathTo("verify"),
      query: { team },
      json,
      idempotent: true,
      signal,
    });
  }

  /** Returns a signed checkpoint of the log as it is now. */
  async checkpoint({ team, signal }: TeamOption = {}): Promise<AuditCheckpoint> {
    return this.transport.json({ method: "GET", path: this.pathTo("checkpoint"), query: { team }, signal });
  }
}
