import { display, inspect, type MimeBundle, printable } from "./display.js";
import { step } from "./http/address.js";
import { follow } from "./http/events.js";
import type { Transport } from "./http/transport.js";
import type { CallOptions } from "./options.js";

export interface EventsOptions extends CallOptions {
  /** The `number` of the last entry that has been read. The default is to begin with the first. */
  after?: number;
}

interface JobInfo {
  id: string;
  state: string;
  endedAt: Date | null;
}

/** Work that runs in the server, whether or not any client holds a handle. Iterating it gives its log. */
export abstract class Job<Info extends JobInfo, Entry> implements AsyncIterable<Entry> {
  readonly id: string;
  readonly #transport: Transport;
  readonly #path: string;
  #info: Info;

  /** @internal */
  constructor(transport: Transport, listPath: string, info: Info) {
    this.id = info.id;
    this.#transport = transport;
    this.#path = listPath + step(info.id);
    this.#info = info;
  }

  /** Its record, as this handle last saw it. `refresh` fetches it again, and following it to its end brings the last. */
  get info(): Info {
    return this.#info;
  }

  /** Fetches its record. */
  async refresh({ signal }: CallOptions = {}): Promise<Info> {
    return this.#note(await this.#transport.json({ method: "GET", path: this.#path, signal }));
  }

  /** Gives the entries of its log as they come, each once and in order, until it has ended. */
  async *events({ after, signal }: EventsOptions = {}): AsyncGenerator<Entry, void> {
    for await (const { name, data } of follow(this.#transport, `${this.#path}/events`, { after }, signal)) {
      if (name === "entry") yield data as Entry;
      if (name === "end") this.#note(data as Info);
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<Entry, void> {
    return this.events();
  }

  /** Stops it, and returns when it has ended. It is harmless on one that has. */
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

  /** Makes a call that returns its record. @internal */
  protected async post(
    verb: string,
    { signal, ...call }: CallOptions & { json?: object; idempotent?: boolean },
  ): Promise<Info> {
    const path = `${this.#path}/${verb}`;
    return this.#note(await this.#transport.json({ ...call, method: "POST", path, signal }));
  }

  /** Follows it to its end. With nobody to give them to, the entries up to `known` are not fetched. @internal */
  protected async end(
    known: number,
    onEntry: ((entry: Entry) => unknown) | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Info> {
    for await (const entry of this.events({ after: onEntry ? 0 : known, signal })) await onEntry?.(entry);
    return this.#info;
  }

  /** A reply that was slow must not undo the end, which the log may have brought meanwhile. */
  #note(info: Info): Info {
    if (info.endedAt ?? !this.#info.endedAt) this.#info = info;
    return this.#info;
  }
}
