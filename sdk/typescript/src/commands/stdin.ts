import { concat } from "../bytes.js";
import { bodyOf } from "../http/body.js";
import type { Transport } from "../http/transport.js";
import type { CommandInfo } from "../models.js";

const piece = 1 << 20;

interface Batch {
  parts: Uint8Array[];
  close: boolean;
  signal: AbortSignal | undefined;
  sent: Promise<void>;
}

/** Sends a command's input in order, each byte once. What is written during a call goes together in the next. */
export class Stdin {
  readonly #transport: Transport;
  readonly #path: string;
  /** The input that came with the command, which the server counts only once all of it is taken. */
  readonly #initial: number;
  #waiting: Batch | undefined;
  #last: Promise<void> | undefined;

  constructor(transport: Transport, path: string, initial: number) {
    this.#transport = transport;
    this.#path = path;
    this.#initial = initial;
  }

  write(data: Uint8Array, close: boolean, signal: AbortSignal | undefined): Promise<void> {
    let batch = this.#waiting;
    if (!batch || batch.close || batch.signal !== signal) {
      const before = this.#last;
      const next: Batch = { parts: [], close, signal, sent: Promise.resolve() };
      // If the write before fails so does this one, which would otherwise leave a hole in the input.
      next.sent = Promise.resolve(before)
        .finally(() => {
          if (this.#waiting === next) this.#waiting = undefined;
        })
        .then(() => this.#send(next))
        .finally(() => {
          if (this.#last === next.sent) this.#last = undefined;
        });
      [batch, this.#waiting, this.#last] = [next, next, next.sent];
    }
    batch.parts.push(data.slice());
    batch.close = close;
    return batch.sent;
  }

  async #send({ parts, close, signal }: Batch): Promise<void> {
    const data = concat(parts);
    // Asked each time: another client may have typed since, and the server skips what lies before its own count.
    const info = await this.#transport.json<CommandInfo>({
      method: "GET",
      path: this.#path,
      query: { max_output: 0 },
      signal,
    });
    const start = Math.max(info.stdinBytes, this.#initial);
    for (let at = 0; at === 0 || at < data.length; at += piece) {
      const query = { offset: start + at, close: close && at + piece >= data.length };
      const body = bodyOf(data.subarray(at, at + piece));
      await this.#transport.done({ method: "PUT", path: `${this.#path}/stdin`, query, body, idempotent: true, signal });
    }
  }
}
