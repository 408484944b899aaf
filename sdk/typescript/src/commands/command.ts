import { toBytes } from "../bytes.js";
import { step } from "../http/address.js";
import type { Transport } from "../http/transport.js";
import type { CommandInfo, TerminalSize } from "../models.js";
import type { CallOptions } from "../options.js";
import { childSignal } from "../signals.js";
import { type ByteStream, streamOf } from "../streams.js";
import { followOutput, readOutput } from "./output.js";
import { CommandResult, infoOf } from "./result.js";
import { Stdin } from "./stdin.js";
import type { CommandReply, OutputChunk, StreamOptions, WaitOptions } from "./types.js";

/** A handle on a command, which runs on whether or not any client holds one. Iterating it gives its output. */
export class Command implements AsyncIterable<OutputChunk> {
  readonly id: string;
  readonly #transport: Transport;
  readonly #sandboxPath: string;
  readonly #path: string;
  readonly #stdin: Stdin;

  /** @internal */
  constructor(transport: Transport, sandboxPath: string, id: string, initialInput = 0) {
    this.id = id;
    this.#transport = transport;
    this.#sandboxPath = sandboxPath;
    this.#path = `${sandboxPath}/commands${step(id)}`;
    this.#stdin = new Stdin(transport, this.#path, initialInput);
  }

  /** Describes it as it is now. */
  async info({ signal }: CallOptions = {}): Promise<CommandInfo> {
    return infoOf(await this.#transport.json({ method: "GET", path: this.#path, query: { max_output: 0 }, signal }));
  }

  /** Waits for its end. */
  async wait({ onStdout, onStderr, maxOutput, check, signal }: WaitOptions = {}): Promise<CommandResult> {
    if (onStdout ?? onStderr) {
      for await (const { stream, text } of this.stream({ signal })) {
        if (text) await (stream === "stdout" ? onStdout : onStderr)?.(text);
      }
    }
    const query = { wait: true, encoding: "base64", max_output: maxOutput };
    const result = new CommandResult(
      await this.#transport.json<CommandReply>({ method: "GET", path: this.#path, query, signal }),
    );
    return check ? result.check() : result;
  }

  /** Gives both streams as they are written, each byte once, until it ends. */
  stream(options: StreamOptions = {}): AsyncGenerator<OutputChunk, void> {
    return followOutput(this.#transport, this.#path, options);
  }

  [Symbol.asyncIterator](): AsyncGenerator<OutputChunk, void> {
    return this.stream();
  }

  /** Gives one stream as bytes, for piping. It is the faster way to read much. */
  output(
    stream: "stdout" | "stderr" = "stdout",
    { offset = 0, follow, signal }: CallOptions & { offset?: number; follow?: boolean } = {},
  ): ByteStream {
    const own = childSignal(signal);
    return streamOf(
      readOutput(this.#transport, this.#sandboxPath, this.#path, { stream, offset, follow }, own),
      own.abort,
    );
  }

  /** Writes to its terminal, or to a stdin that was kept open. Writes keep their order even if they are not awaited. */
  async write(data: string | Uint8Array, { signal }: CallOptions = {}): Promise<void> {
    await this.#stdin.write(toBytes(data), false, signal);
  }

  /** Ends its input, after all that has been written. */
  closeStdin({ signal }: CallOptions = {}): Promise<void> {
    return this.#stdin.write(new Uint8Array(), true, signal);
  }

  /** Sets the size of its terminal. */
  resize({ cols, rows }: TerminalSize, { signal }: CallOptions = {}): Promise<void> {
    return this.#transport.done({
      method: "POST",
      path: `${this.#path}/resize`,
      json: { cols, rows },
      idempotent: true,
      signal,
    });
  }

  /** Sends a signal, such as `"TERM"` or `2`, to its whole tree, or with `leaderOnly` to its first process. */
  async signal(
    name: string | number,
    { leaderOnly, signal }: CallOptions & { leaderOnly?: boolean } = {},
  ): Promise<CommandInfo> {
    const json = { signal: String(name), leaderOnly };
    return infoOf(await this.#transport.json({ method: "POST", path: `${this.#path}/signal`, json, signal }));
  }

  /** Kills its whole tree, and returns when that has gone. */
  kill(options?: CallOptions): Promise<CommandInfo> {
    return this.signal("KILL", options);
  }
}
