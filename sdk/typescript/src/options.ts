/** The options that every call accepts. */
export interface CallOptions {
  /** Stops waiting for the call. Work that the server has already begun, such as a command, continues. */
  signal?: AbortSignal | undefined;
}

/** The options of a call that returns a long list. */
export interface ListOptions extends CallOptions {
  /** The maximum number of items to fetch. The default is no limit. */
  limit?: number;
}

/** The options of a list that is sorted by time. */
export interface Ordered {
  /** Which items come first. The default is oldest. */
  order?: "oldest" | "newest";
}

/** The options of a call that returns one page of a list. */
export interface PageOptions extends CallOptions, Ordered {
  /** The maximum number of items on the page, up to 1000. The default is 200. */
  limit?: number;
  /** The `nextCursor` of the previous page. */
  cursor?: string | undefined;
}

/** One page of a list. */
export interface Page<T> {
  items: T[];
  /** The cursor of the next page. It is absent on the last page. */
  nextCursor?: string;
}

/** Text such as `"90s"`, `"1h30m"` or `"2d"`, or a number of **seconds**. Replies always use seconds. */
export type Duration = string | number;

/** Text such as `"512m"` or `"1.5GiB"`, or a number of bytes. Replies always use bytes. */
export type Size = string | number;

/** One of the known values, which an editor can suggest, or any value that a newer server adds. */
export type OneOf<Known extends string> = Known | (string & Record<never, never>);
