import { type Bytes, fromBase64, newDecoder } from "../bytes.js";
import { display, inspect, type MimeBundle, paragraphs } from "../display.js";
import { PaddockError } from "../errors.js";
import type { CommandInfo } from "../models.js";
import type { CommandReply } from "./types.js";

/** Takes the output off a reply. */
export function infoOf({ stdout: _out, stderr: _err, truncated: _cut, ...info }: CommandReply): CommandInfo {
  return info;
}

export interface CommandResult extends CommandInfo {
  /** As in a shell: 124 is a timeout, 127 no such program, and 128+N signal N. */
  exitCode: number;
  endedAt: Date;
}

/** How a command ended, and what it wrote. */
export class CommandResult {
  /** As text, with U+FFFD for what is not UTF-8. */
  readonly stdout: string;
  readonly stderr: string;
  /** The output here is less than the command wrote. */
  readonly truncated: boolean;
  readonly #stdout: Bytes;
  readonly #stderr: Bytes;

  /** @internal */
  constructor(reply: CommandReply) {
    Object.assign(this, infoOf(reply));
    this.#stdout = fromBase64(reply.stdout);
    this.#stderr = fromBase64(reply.stderr);
    // A character that the limit cut through is left out, and not replaced.
    this.stdout = newDecoder().decode(this.#stdout, { stream: this.#stdout.length < reply.stdoutBytes });
    this.stderr = newDecoder().decode(this.#stderr, { stream: this.#stderr.length < reply.stderrBytes });
    this.truncated = reply.truncated;
  }

  /** Whether it exited with 0. */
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

  /** Throws a `CommandFailedError` unless it exited with 0. */
  check(): this {
    if (!this.ok) throw new CommandFailedError(this);
    return this;
  }

  /** Its output, and how it ended unless that was well, safe to print. */
  toString(): string {
    return paragraphs(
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

/** A command did not exit with 0, and the caller asked for `check`. */
export class CommandFailedError extends PaddockError {
  override name = "CommandFailedError";
  readonly result: CommandResult;

  constructor(result: CommandResult) {
    const cause = paragraphs(result.stderr.trim().slice(-1000), result.notice);
    const detail = `the command exited with ${result.exitCode}${cause && `: ${cause}`}`;
    super({ code: "command_failed", detail, hint: "its output is in this error's result" });
    this.result = result;
  }
}
