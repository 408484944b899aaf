import type { Bytes } from "../bytes.js";
import type { CallOptions, Duration, OneOf } from "../options.js";

/** Any other name is that of an installed Jupyter kernel. */
export type Language = OneOf<"python" | "javascript" | "typescript" | "sql" | "bash">;

/** How a cell runs. */
export interface CellOptions extends CallOptions {
  /** The default is the context's, or else Python. */
  language?: Language;
  /** An ID or name. A name that is new makes one. The default is the one that is named for the language. */
  context?: string;
  /** Variables for this cell alone. */
  env?: Record<string, string | undefined>;
  /** Interrupts it when it has run for this long. The default is never. */
  timeout?: Duration;
}

/** Why a cell failed. */
export interface CellError {
  /** As its language calls it; or Timeout, Interrupted, KernelDied, KernelUnavailable or ExitStatus. */
  name: string;
  message: string;
  traceback: string;
}

/** Describes a cell, without its outputs. */
export interface CellInfo {
  id: string;
  context: string;
  language: Language;
  state: "queued" | "running" | "ended";
  /** Its place among its kernel's cells. */
  count: number;
  /** Null unless it has failed. */
  error: CellError | null;
  /** Of a bash cell's last command. */
  exitCode?: number;
  timedOut: boolean;
  /** It printed over 8 MiB, or had over 24 MiB of results. */
  truncated: boolean;
  /** The context lost its state, just before this cell or during it. */
  restarted: boolean;
  /** Explains what the error does not. */
  notice?: string;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** A cell as the server sends it. */
export interface CellReply extends CellInfo {
  stdout: string;
  stderr: string;
  results: ResultForms[];
}

/** Each form that a result has. */
export interface ResultForms {
  /** It is the value of the cell's last expression. */
  main: boolean;
  text?: string;
  /** The sandbox wrote it, as it did the SVG and the Markdown: show it only in a sandboxed frame. */
  html?: string;
  markdown?: string;
  latex?: string;
  svg?: string;
  png?: Bytes;
  jpeg?: Bytes;
  pdf?: Bytes;
  json?: unknown;
  table?: Table;
  /** The data behind a matplotlib figure: one for each of its axes. */
  charts?: Chart[];
  /** Any other forms, by their media types. */
  extra?: Record<string, unknown>;
}

/** The start of a data frame, a query's rows, or an array of objects. */
export interface Table {
  columns: Column[];
  /** Decimals, integers beyond 2^53, NaN, the infinities and times are strings, and a missing value is null. */
  rows: unknown[][];
  /** Null for a query that has more rows than were read. */
  totalRows: number | null;
  /** It has more than these 1000 rows or 200 columns. */
  truncated: boolean;
}

export interface Column {
  name: string;
  /** As its language calls it. */
  type: string;
}

/** What was plotted on one pair of axes. */
export interface Chart {
  type: Series["type"] | "mixed" | "unknown";
  title: string;
  x: Axis;
  y: Axis;
  series: Series[];
}

export interface Axis {
  label: string;
  scale: OneOf<"linear" | "log" | "datetime" | "category">;
  ticks: number[] | null;
  tickLabels: string[] | null;
}

/** One line, or one set of bars, dots, slices or boxes. */
export interface Series {
  type: "line" | "scatter" | "bar" | "pie" | "box";
  label: string;
  /** Of a bar or a slice, x is its name or place, and y its length or share. */
  points: Point[] | null;
  boxes?: Box[];
  /** It has more than these 10,000 points. */
  truncated?: boolean;
}

/** Has numbers, or strings as in a table. */
export interface Point {
  x: number | string | null;
  y: number | string | null;
}

/** One of a box plot's. `min` and `max` are the ends of its whiskers. */
export interface Box {
  label: string;
  min: number;
  firstQuartile: number;
  median: number;
  thirdQuartile: number;
  max: number;
  outliers: number[] | null;
}
