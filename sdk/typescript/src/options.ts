/** What every call takes. */
export interface CallOptions {
  /** Stops the waiting. What the server has begun, such as a command, goes on. */
  signal?: AbortSignal | undefined;
}

/** What every long list takes. */
export interface ListOptions extends CallOptions {
  /** The most items to fetch. The default is all of them. */
  limit?: number;
}

/** What a list by time takes. */
export interface Ordered {
  /** Which come first. The default is the oldest. */
  order?: "oldest" | "newest";
}

/** What a call for one page of a list takes. */
export interface PageOptions extends CallOptions, Ordered {
  /** The most items in it, up to 1000. The default is 200. */
  limit?: number;
  /** The `nextCursor` of the page before. */
  cursor?: string | undefined;
}

/** One page of a list. */
export interface Page<T> {
  items: T[];
  /** Absent on the last. */
  nextCursor?: string;
}

/** Text such as `"90s"`, `"1h30m"` or `"2d"`. A number is **seconds**, as it is in replies. */
export type Duration = string | number;

/** Text such as `"512m"` or `"1.5GiB"`. A number is bytes, as it is in replies. */
export type Size = string | number;

/** One of the known values, which an editor offers, or one that a later server adds. */
export type OneOf<Known extends string> = Known | (string & Record<never, never>);
