import { toBytes } from "../bytes.js";
import { pathSegment } from "../http/address.js";
import type { Transport } from "../http/transport.js";
import type { CommandInfo, TerminalSize } from "../models.js";
import type { CallOptions } from "../options.js";
import { childSignal } from "../signals.js";
import { type ByteStream, streamOf } from "../streams.js";
import { followOutput, readOutput } from "./output.js";
import { commandInfoOf, CommandResult } from "./result.js";
import { Stdin } from "./stdin.js";
import type { CommandReply, OutputChunk, StreamOptions, WaitOptions } from "./types.js";

/** A handle for a command. The command continues even if no client has a handle. Iterating yields its output. */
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
    this.#path = `${sandboxPath}/commands${pathSegment(id)}`;
    this.#stdin = new Stdin(transport, this.#path, initialInput);
  }

  /** Fetches the command's present state. */
  async info({ signal }: CallOptions = {}): Promise<CommandInfo> {
    return commandInfoOf(
      await this.#transport.json({ method: "GET", path: this.#path, query: { max_output: 0 }, signal }),
    );
  }

  /** Waits for the command to exit. */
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

  /** Yields stdout and stderr as they are written, each byte once, until the command exits. */
  stream(options: StreamOptions = {}): AsyncGenerator<OutputChunk, void> {
    return followOutput(this.#transport, this.#path, options);
  }

  [Symbol.asyncIterator](): AsyncGenerator<OutputChunk, void> {
    return this.stream();
  }

  /** Returns one stream as bytes, for piping. This is the fastest way to read large output. */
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

  /**
   * Writes to the command's terminal, or to a stdin that was kept open. Writes stay in order even if you do not await
   * them.
   */
  async write(data: string | Uint8Array, { signal }: CallOptions = {}): Promise<void> {
    await this.#stdin.write(toBytes(data), false, signal);
  }

  /** Sends EOF, after everything that has been written. */
  closeStdin({ signal }: CallOptions = {}): Promise<void> {
    return this.#stdin.write(new Uint8Array(), true, signal);
  }

  /** Sets the size of the command's terminal. */
  resize({ cols, rows }: TerminalSize, { signal }: CallOptions = {}): Promise<void> {
    return this.#transport.callAndDiscard({
      method: "POST",
      path: `${this.#path}/resize`,
      json: { cols, rows },
      idempotent: true,
      signal,
    });
  }

  /** Sends a signal, such as `"TERM"` or `2`, to the whole process tree, or with `leaderOnly` to the first process. */
  async signal(
    name: string | number,
    { leaderOnly, signal }: CallOptions & { leaderOnly?: boolean } = {},
  ): Promise<CommandInfo> {
    const json = { signal: String(name), leaderOnly };
    return commandInfoOf(await this.#transport.json({ method: "POST", path: `${this.#path}/signal`, json, signal }));
  }

  /** Kills the command's whole process tree, and returns when every process has exited. */
  kill(options?: CallOptions): Promise<CommandInfo> {
    return this.signal("KILL", options);
  }
}
