import type { CallOptions, ListOptions, OneOf, Ordered } from "../options.js";
import type { TurnEvent } from "./events.js";

/** A turn or its record; its ID, or the one that its caller gave it; its number; or `"last"`. */
export type TurnRef = { id: string } | OneOf<"last"> | number;

export interface TurnFilter extends ListOptions, Ordered {
  /** A name, or an ID that may be a deleted sandbox's. */
  sandbox?: string;
  session?: string;
  /** Keeps to those that are queued, running or waiting. */
  unended?: boolean;
}

export interface TurnWaitOptions extends CallOptions {
  /** Gets each event, from the first. A promise that it returns is awaited. */
  onEvent?: (event: TurnEvent) => unknown;
}
