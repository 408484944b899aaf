import { Resource } from "../http/resource.js";
import type { Transport } from "../http/transport.js";
import { Job } from "../job.js";
import type { AnswerOptions, TurnInfo } from "../models.js";
import type { CallOptions, Page, PageOptions } from "../options.js";
import type { TurnEvent } from "./events.js";
import type { TurnFilter, TurnWaitOptions } from "./types.js";

/** A handle on a turn, which goes on whether or not any client holds one. Iterating it gives its events. */
export class Turn extends Job<TurnInfo, TurnEvent> {
  /** @internal */
  constructor(transport: Transport, info: TurnInfo) {
    super(transport, "/v1/turns", info);
  }

  /** Waits for its end. One that fails is a result, with its `state` and `error`. */
  async wait({ onEvent, signal }: TurnWaitOptions = {}): Promise<TurnInfo> {
    return this.end(this.info.events, onEvent, signal);
  }

  /** Lets the agent use the tool that it has asked for. If no request waits, that is a `ConflictError`. */
  async approve({ signal, ...answer }: AnswerOptions = {}): Promise<TurnInfo> {
    return this.post("answer", { json: answer, signal });
  }

  /** Refuses that tool. The turn goes on. */
  async deny({ signal, ...answer }: AnswerOptions = {}): Promise<TurnInfo> {
    return this.post("answer", { json: { ...answer, deny: true }, signal });
  }
}

/** The team's turns. `box.prompt` starts one. */
export class Turns extends Resource {
  /** Finds one by its ID. `box.turn` takes its other names. */
  async get(id: string, options?: CallOptions): Promise<Turn> {
    return new Turn(this.transport, await this.show(this.at(id), options));
  }

  /** Lists them, by default oldest first. */
  async list({ sandbox, session, unended, order, ...options }: TurnFilter = {}): Promise<Turn[]> {
    const records = await this.transport.list<TurnInfo>(this.at(), { sandbox, session, unended, order }, options);
    return records.map((info) => new Turn(this.transport, info));
  }

  /** Fetches one page of that list. */
  async page({ signal, ...query }: TurnFilter & PageOptions = {}): Promise<Page<Turn>> {
    return this.transport.page(this.at(), query, signal, (info: TurnInfo) => new Turn(this.transport, info));
  }
}
