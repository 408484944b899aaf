import { ignoreNotFound } from "../dispose.js";
import { pathSegment } from "../http/address.js";
import { followEvents } from "../http/events.js";
import type { Transport } from "../http/transport.js";
import type { FileChange, WatchInfo } from "../models.js";
import type { CallOptions } from "../options.js";

/** A log of the file changes under a path. Iterating yields every change, from the first, until the watch closes. */
export class Watch implements WatchInfo, AsyncIterable<FileChange>, AsyncDisposable {
  readonly id: string;
  readonly path: string;
  readonly recursive: boolean;
  readonly #transport: Transport;
  readonly #route: string;

  /** @internal */
  constructor(transport: Transport, sandboxPath: string, info: WatchInfo) {
    this.id = info.id;
    this.path = info.path;
    this.recursive = info.recursive;
    this.#transport = transport;
    this.#route = `${sandboxPath}/watches${pathSegment(info.id)}`;
  }

  /** Yields each change whose sequence number is greater than `after`. */
  async *changes({ after, signal }: CallOptions & { after?: number } = {}): AsyncGenerator<FileChange, void> {
    for await (const { name, data } of followEvents(this.#transport, `${this.#route}/events`, { after }, signal)) {
      if (name === "change") yield data as FileChange;
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<FileChange, void> {
    return this.changes();
  }

  /** Closes the watch, and ends any loops over it. Closing a watch twice is harmless. */
  async close({ signal }: CallOptions = {}): Promise<void> {
    await ignoreNotFound(this.#transport.callAndDiscard({ method: "DELETE", path: this.#route, signal }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
