import type { TurnRef } from "../agents/types.js";
import type { Path } from "../files/types.js";
import type { SandboxState } from "../models.js";
import type { Duration, ListOptions, OneOf, Ordered } from "../options.js";

export type Isolation = OneOf<"gvisor" | "microvm">;

export interface SandboxFilter extends ListOptions, Ordered {
  state?: SandboxState;
  /** Labels that must all match. */
  labels?: Record<string, string>;
  /** Words that must each appear in the ID, the name, the template or a label's KEY=VALUE. */
  search?: string;
  /** The ID of the sandboxes' first ancestor. */
  lineage?: string;
}

/** An array of `Count` items. It is a tuple if the count is a literal, so destructuring never gives undefined. */
export type Several<T, Count extends number, Made extends T[] = []> = number extends Count
  ? T[]
  : Made["length"] extends Count
    ? Made
    : Made["length"] extends 16
      ? [...Made, ...T[]]
      : Several<T, Count, [...Made, T]>;

/** A command, a cell or another step, or its result, or its ID. */
export type StepRef = string | { id: string };

/**
 * Where to rewind to: a snapshot (or its ID or name), the newest snapshot that is at least `ago` old, the files from
 * `before` a step, or the end of a turn, including the coding agent's conversation.
 */
export type RewindTarget =
  string | { id: string } | { ago: Duration } | { before: StepRef } | { turn: TurnRef; session?: string };

export interface ChangesOptions extends ListOptions {
  /** Lists what this one command or other step changed, in place of `from` and `to`. */
  command?: StepRef;
  /** The snapshot to compare from. The default is the sandbox's state when it was created. */
  from?: string;
  /** The snapshot to compare to. The default is the present state. */
  to?: string;
  /** Lists only the changes to this file, or below this directory. */
  path?: Path;
  /** Adds a unified diff for each text file. */
  diffs?: boolean;
}
