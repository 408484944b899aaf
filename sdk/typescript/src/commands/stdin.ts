import { concat } from "../bytes.js";
import { bodyOf } from "../http/body.js";
import type { Transport } from "../http/transport.js";
import type { CommandInfo } from "../models.js";

const maxRequestBytes = 1 << 20;

interface PendingWrite {
  parts: Uint8Array[];
  close: boolean;
  signal: AbortSignal | undefined;
  sent: Promise<void>;
}

/**
 * Sends a command's input in order, each byte once. Writes that are made while a request is in flight are combined into
 * the next request.
 */
export class Stdin {
  readonly #transport: Transport;
  readonly #path: string;
  /**
   * The length of the input that was sent with the command. The server counts that input only when the command has read
   * all of it.
   */
  readonly #initial: number;
  #pending: PendingWrite | undefined;
  #lastWrite: Promise<void> | undefined;

  constructor(transport: Transport, path: string, initial: number) {
    this.#transport = transport;
    this.#path = path;
    this.#initial = initial;
  }

  write(data: Uint8Array, close: boolean, signal: AbortSignal | undefined): Promise<void> {
    let batch = this.#pending;
    if (!batch || batch.close || batch.signal !== signal) {
      const before = this.#lastWrite;
      const next: PendingWrite = { parts: [], close, signal, sent: Promise.resolve() };
      // If the previous write fails, this write fails too. Otherwise the input would have a gap.
      next.sent = Promise.resolve(before)
        .finally(() => {
          if (this.#pending === next) this.#pending = undefined;
        })
        .then(() => this.#send(next))
        .finally(() => {
          if (this.#lastWrite === next.sent) this.#lastWrite = undefined;
        });
      batch = next;
      this.#pending = next;
      this.#lastWrite = next.sent;
    }
    batch.parts.push(data.slice());
    batch.close = close;
    return batch.sent;
  }

  async #send({ parts, close, signal }: PendingWrite): Promise<void> {
    const data = concat(parts);
    // Fetch the offset every time. Another client may have written since, and the server skips any bytes that lie
    // before its own count.
    const info = await this.#transport.json<CommandInfo>({
      method: "GET",
      path: this.#path,
      query: { max_output: 0 },
      signal,
    });
    const start = Math.max(info.stdinBytes, this.#initial);
    for (let at = 0; at === 0 || at < data.length; at += maxRequestBytes) {
      const query = { offset: start + at, close: close && at + maxRequestBytes >= data.length };
      const body = bodyOf(data.subarray(at, at + maxRequestBytes));
      await this.#transport.callAndDiscard({
        method: "PUT",
        path: `${this.#path}/stdin`,
        query,
        body,
        idempotent: true,
        signal,
      });
    }
  }
}
