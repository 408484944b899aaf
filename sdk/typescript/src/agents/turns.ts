import { Resource } from "../http/resource.js";
import type { Transport } from "../http/transport.js";
import { Job } from "../job.js";
import type { AnswerOptions, TurnInfo } from "../models.js";
import type { CallOptions, Page, PageOptions } from "../options.js";
import type { TurnEvent } from "./events.js";
import type { TurnFilter, TurnWaitOptions } from "./types.js";

/** A handle for a turn. The turn continues even if no client has a handle. Iterating yields the turn's events. */
export class Turn extends Job<TurnInfo, TurnEvent> {
  /** @internal */
  constructor(transport: Transport, info: TurnInfo) {
    super(transport, "/v1/turns", info);
  }

  /** Waits for the turn to finish. A failed turn is returned instead of thrown; see its `state` and `error`. */
  async wait({ onEvent, signal }: TurnWaitOptions = {}): Promise<TurnInfo> {
    return this.waitForEnd(this.info.events, onEvent, signal);
  }

  /** Grants a permission request. Throws a `ConflictError` if no request is pending. */
  async approve({ signal, ...answer }: AnswerOptions = {}): Promise<TurnInfo> {
    return this.post("answer", { json: answer, signal });
  }

  /** Refuses a permission request. The turn continues. */
  async deny({ signal, ...answer }: AnswerOptions = {}): Promise<TurnInfo> {
    return this.post("answer", { json: { ...answer, deny: true }, signal });
  }
}

/** Finds the team's turns. To start a turn, use `box.prompt`. */
export class Turns extends Resource {
  /** Finds a turn by its ID. `box.turn` also accepts a turn's number, or the ID that the caller gave it. */
  async get(id: string, options?: CallOptions): Promise<Turn> {
    return new Turn(this.transport, await this.getJson(this.pathTo(id), options));
  }

  /** Lists turns, oldest first by default. */
  async list({ sandbox, session, unended, order, ...options }: TurnFilter = {}): Promise<Turn[]> {
    const records = await this.transport.list<TurnInfo>(this.pathTo(), { sandbox, session, unended, order }, options);
    return records.map((info) => new Turn(this.transport, info));
  }

  /** Fetches one page of the list of turns. */
  async page({ signal, ...query }: TurnFilter & PageOptions = {}): Promise<Page<Turn>> {
    return this.transport.page(this.pathTo(), query, signal, (info: TurnInfo) => new Turn(this.transport, info));
  }
}
