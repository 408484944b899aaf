import type { CallOptions, ListOptions, OneOf, Ordered } from "../options.js";
import type { TurnEvent } from "./events.js";

/** Identifies a turn: its handle or state, its ID, the ID that the caller gave it, its number, or `"last"`. */
export type TurnRef = { id: string } | OneOf<"last"> | number;

export interface TurnFilter extends ListOptions, Ordered {
  /** A sandbox's name or ID. An ID works even for a deleted sandbox. */
  sandbox?: string;
  session?: string;
  /** Lists only the turns that are queued, running or waiting. */
  unended?: boolean;
}

export interface TurnWaitOptions extends CallOptions {
  /** Receives every event, from the first. If it returns a promise, the SDK awaits the promise. */
  onEvent?: (event: TurnEvent) => unknown;
}
