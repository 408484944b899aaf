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
  /** Starts at the last so many instead. */
  last?: number;
}

/** Commits the server to a team's log as it is now. */
export interface AuditCheckpoint {
  /** A signed note. Keep it elsewhere, to check later exports against. */
  checkpoint: string;
  events: number;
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

  /** Signs the log. */
  async checkpoint({ team, signal }: TeamOption = {}): Promise<AuditCheckpoint> {
    return this.transport.json({ method: "GET", path: this.at("checkpoint"), query: { team }, signal });
  }
}
