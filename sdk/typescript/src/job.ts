import { display, inspect, type MimeBundle, printable } from "./display.js";
import { pathSegment } from "./http/address.js";
import { followEvents } from "./http/events.js";
import type { Transport } from "./http/transport.js";
import type { CallOptions } from "./options.js";

export interface EventsOptions extends CallOptions {
  /** The `number` of the last entry that you have read. The default is to start with the first entry. */
  after?: number;
}

interface JobInfo {
  id: string;
  state: string;
  endedAt: Date | null;
}

/**
 * A handle for a turn, batch or GPU lease. The job runs in the server even if no client has a handle. Iterating yields
 * the job's log.
 */
export abstract class Job<Info extends JobInfo, Entry> implements AsyncIterable<Entry> {
  readonly id: string;
  readonly #transport: Transport;
  readonly #path: string;
  #info: Info;

  /** @internal */
  constructor(transport: Transport, listPath: string, info: Info) {
    this.id = info.id;
    this.#transport = transport;
    this.#path = listPath + pathSegment(info.id);
    this.#info = info;
  }

  /** The state of the job when it was last fetched. `refresh` updates it, and so does reading the log to the end. */
  get info(): Info {
    return this.#info;
  }

  /** Fetches the job's present state. */
  async refresh({ signal }: CallOptions = {}): Promise<Info> {
    return this.#storeInfo(await this.#transport.json({ method: "GET", path: this.#path, signal }));
  }

  /** Yields each log entry once and in order, as it arrives, until the job finishes. */
  async *events({ after, signal }: EventsOptions = {}): AsyncGenerator<Entry, void> {
    for await (const { name, data } of followEvents(this.#transport, `${this.#path}/events`, { after }, signal)) {
      if (name === "entry") yield data as Entry;
      if (name === "end") this.#storeInfo(data as Info);
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<Entry, void> {
    return this.events();
  }

  /** Cancels the job, and returns when it has stopped. Cancelling a finished job is harmless. */
  async cancel({ signal }: CallOptions = {}): Promise<Info> {
    return this.post("cancel", { idempotent: true, signal });
  }

  toJSON(): Info {
    return this.#info;
  }

  [inspect](): string {
    return printable(`${this.constructor.name}(${this.id}, ${this.#info.state})`);
  }

  [display](): MimeBundle {
    return { "text/plain": this[inspect]() };
  }

  /** @internal */
  protected get transport(): Transport {
    return this.#transport;
  }

  /** @internal */
  protected get path(): string {
    return this.#path;
  }

  /** Sends a POST request whose reply is the job's state. @internal */
  protected async post(
    verb: string,
    { signal, ...call }: CallOptions & { json?: object; idempotent?: boolean },
  ): Promise<Info> {
    const path = `${this.#path}/${verb}`;
    return this.#storeInfo(await this.#transport.json({ ...call, method: "POST", path, signal }));
  }

  /** Reads the log until the job finishes. Without `onEntry`, it skips the first `known` entries. @internal */
  protected async waitForEnd(
    known: number,
    onEntry: ((entry: Entry) => unknown) | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Info> {
    for await (const entry of this.events({ after: onEntry ? 0 : known, signal })) await onEntry?.(entry);
    return this.#info;
  }

  /** Stores the job's state. A slow reply must not overwrite the final state, which the log may have delivered. */
  #storeInfo(info: Info): Info {
    if (info.endedAt ?? !this.#info.endedAt) this.#info = info;
    return this.#info;
  }
}
