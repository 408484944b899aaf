import type { TurnRef } from "../agents/types.js";
import type { Path } from "../files/types.js";
import type { SandboxState } from "../models.js";
import type { Duration, ListOptions, OneOf, Ordered } from "../options.js";

export type Isolation = OneOf<"gvisor" | "microvm">;

export interface SandboxFilter extends ListOptions, Ordered {
  state?: SandboxState;
  /** All must match. */
  labels?: Record<string, string>;
  /** Words, each of which must be in the ID, the name, the template or a label's KEY=VALUE. */
  search?: string;
  /** The ID of their first ancestor. */
  lineage?: string;
}

/** A tuple if the count is a literal, so that its members are known to be there. */
export type Several<T, Count extends number, Made extends T[] = []> = number extends Count
  ? T[]
  : Made["length"] extends Count
    ? Made
    : Made["length"] extends 16
      ? [...Made, ...T[]]
      : Several<T, Count, [...Made, T]>;

/** A snapshot, its ID or its name; the last one that is at least so old; or the end of a turn, with the conversation. */
export type RewindTarget = string | { id: string } | { ago: Duration } | { turn: TurnRef; session?: string };

export interface ChangesOptions extends ListOptions {
  /** A snapshot, in place of the sandbox's creation. */
  from?: string;
  /** A snapshot, in place of now. */
  to?: string;
  /** Keeps to a file or folder. */
  path?: Path;
  /** Adds a unified diff for each text file. */
  diffs?: boolean;
}
