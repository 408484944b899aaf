import type { Bytes } from "../bytes.js";
import type { CommandInfo, TerminalSize } from "../models.js";
import type { CallOptions, Duration, Size } from "../options.js";

/** A script for bash (or for its own `#!` line), or a program and its arguments, which no shell sees. */
export type CommandLine = string | readonly string[];

/** How a command runs. */
export interface CommandOptions extends CallOptions {
  /** NAME or UID, and optionally :GROUP. The default is the template's. */
  user?: string;
  /** The default is the user's home. */
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** Its input. The default is none. */
  stdin?: string | Uint8Array;
  /** After this its whole tree is killed, and it ends with 124. The default is none. */
  timeout?: Duration;
  /** Runs it on a terminal, where all output is stdout. */
  terminal?: TerminalSize;
}

export interface StartOptions extends CommandOptions {
  /** Keeps stdin open for `write`. A terminal's always is. */
  stdinOpen?: boolean;
  /** Nobody is expected to read it. It counts toward `maxBackground`. */
  background?: boolean;
}

export interface WaitOptions extends CallOptions {
  /** How much of each stream the result holds. The default is 1 MiB. Callbacks get all of it. */
  maxOutput?: Size;
  /** Throws a `CommandFailedError` unless it exits with 0. */
  check?: boolean;
  /** Gets the output as it is written. A promise that it returns is awaited. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
}

export interface RunOptions extends CommandOptions, WaitOptions {}

export interface StreamOptions extends CallOptions {
  /** Where to begin: at these offsets, or at the oldest output that is kept. The default is the first byte. */
  from?: { stdout?: number; stderr?: number } | "oldest";
  /** False stops at what has been written so far. */
  follow?: boolean;
}

/** A piece of a command's output. */
export interface OutputChunk {
  stream: "stdout" | "stderr";
  /** Exactly what was written. */
  bytes: Bytes;
  /** The characters that these bytes complete. None is ever split. */
  text: string;
}

/** A command as the server sends it, with its output in base64. */
export interface CommandReply extends CommandInfo {
  stdout: string;
  stderr: string;
  truncated: boolean;
}
