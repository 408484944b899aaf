import { unlessGone } from "../dispose.js";
import { step } from "../http/address.js";
import { follow } from "../http/events.js";
import type { Transport } from "../http/transport.js";
import type { FileChange, WatchInfo } from "../models.js";
import type { CallOptions } from "../options.js";

/** A log of the changes under a path. Iterating it gives them, from the first, until it is closed. */
export class Watch implements WatchInfo, AsyncIterable<FileChange>, AsyncDisposable {
  readonly id: string;
  readonly path: string;
  readonly recursive: boolean;
  readonly #transport: Transport;
  readonly #route: string;

  /** @internal */
  constructor(transport: Transport, sandboxPath: string, info: WatchInfo) {
    ({ id: this.id, path: this.path, recursive: this.recursive } = info);
    this.#transport = transport;
    this.#route = `${sandboxPath}/watches${step(info.id)}`;
  }

  /** Gives each change whose sequence is past `after`. */
  async *changes({ after, signal }: CallOptions & { after?: number } = {}): AsyncGenerator<FileChange, void> {
    for await (const { name, data } of follow(this.#transport, `${this.#route}/events`, { after }, signal)) {
      if (name === "change") yield data as FileChange;
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<FileChange, void> {
    return this.changes();
  }

  /** Ends it, and the loops over it. Closing it again is harmless. */
  async close({ signal }: CallOptions = {}): Promise<void> {
    await unlessGone(this.#transport.done({ method: "DELETE", path: this.#route, signal }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
