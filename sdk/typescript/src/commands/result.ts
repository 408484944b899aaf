import { type Bytes, fromBase64, newDecoder } from "../bytes.js";
import { display, inspect, joinLines, type MimeBundle } from "../display.js";
import { PaddockError } from "../errors.js";
import type { CommandInfo } from "../models.js";
import type { CommandReply } from "./types.js";

/** Returns a reply without its output. */
export function commandInfoOf({ stdout: _out, stderr: _err, truncated: _cut, ...info }: CommandReply): CommandInfo {
  return info;
}

export interface CommandResult extends CommandInfo {
  /** As in a shell: 124 means a timeout, 127 a missing program, and 128+N signal N. */
  exitCode: number;
  endedAt: Date;
}

/** How a command ended, and its output. */
export class CommandResult {
  /** The output as text. Bytes that are not UTF-8 become U+FFFD. */
  readonly stdout: string;
  readonly stderr: string;
  /** Whether the command wrote more output than this result holds. */
  readonly truncated: boolean;
  readonly #stdout: Bytes;
  readonly #stderr: Bytes;

  /** @internal */
  constructor(reply: CommandReply) {
    Object.assign(this, commandInfoOf(reply));
    this.#stdout = fromBase64(reply.stdout);
    this.#stderr = fromBase64(reply.stderr);
    // If the output limit cut a character in two, drop the partial character instead of replacing it.
    this.stdout = newDecoder().decode(this.#stdout, { stream: this.#stdout.length < reply.stdoutBytes });
    this.stderr = newDecoder().decode(this.#stderr, { stream: this.#stderr.length < reply.stderrBytes });
    this.truncated = reply.truncated;
  }

  /** Whether the command exited with status 0. */
  get ok(): boolean {
    return this.exitCode === 0;
  }

  /** The exact bytes of stdout. */
  get rawStdout(): Bytes {
    return this.#stdout;
  }

  /** The exact bytes of stderr. */
  get rawStderr(): Bytes {
    return this.#stderr;
  }

  /** Throws a `CommandFailedError` unless the command exited with status 0. Returns this result. */
  check(): this {
    if (!this.ok) throw new CommandFailedError(this);
    return this;
  }

  /** Returns the output, and the exit code if that is not 0, as text that is safe to print in a terminal. */
  toString(): string {
    return joinLines(
      this.stdout,
      this.stderr,
      this.truncated && "[truncated]",
      this.notice,
      !this.ok && `[exit code ${this.exitCode}]`,
    );
  }

  [inspect](): string {
    return this.toString() || "[exit code 0]";
  }

  [display](): MimeBundle {
    return { "text/plain": this[inspect]() };
  }
}

/** A checked command did not exit with status 0. */
export class CommandFailedError extends PaddockError {
  override name = "CommandFailedError";
  readonly result: CommandResult;

  constructor(result: CommandResult) {
    const cause = joinLines(result.stderr.trim().slice(-1000), result.notice);
    const detail = `the command exited with ${result.exitCode}${cause && `: ${cause}`}`;
    super({ code: "command_failed", detail, hint: "see this error's result for the output" });
    this.result = result;
  }
}
