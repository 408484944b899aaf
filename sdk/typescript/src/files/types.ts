import type { CallOptions } from "../options.js";

/** A path in a sandbox, a volume or a snapshot. Bytes serve for one that is not UTF-8. */
export type Path = string | Uint8Array;

/** Permissions: a number such as `0o755`, or its octal text. */
export type Mode = number | string;

/** Files in memory, by their paths below some folder. */
export type FileTree = Record<string, string | Uint8Array>;

export interface ReadOptions extends CallOptions {
  offset?: number;
  /** The default is the rest of the file. */
  length?: number;
}

export interface WriteOptions extends CallOptions {
  /** The default is that of the file that it replaces, or else 0644. */
  mode?: Mode;
}
