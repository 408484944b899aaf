import type { CallOptions } from "../options.js";

/** A path in a sandbox, a volume or a snapshot. Use bytes for a path that is not UTF-8. */
export type Path = string | Uint8Array;

/** Permission bits: a number such as `0o755`, or the same in octal text. */
export type Mode = number | string;

/** Files in memory, keyed by their relative paths. */
export type FileTree = Record<string, string | Uint8Array>;

export interface ReadOptions extends CallOptions {
  offset?: number;
  /** The number of bytes to read. The default is the rest of the file. */
  length?: number;
}

export interface WriteOptions extends CallOptions {
  /** The default is the replaced file's mode, or else 0644. */
  mode?: Mode;
}
