import type { Tokens } from "../metering.js";
import type { CallOptions, Duration } from "../options.js";
import type { CreateOptions } from "../sandboxes/types.js";

/** One row of a batch. It has an ID, and a command or a prompt. */
export interface Task {
  /** Any one line of up to 200 bytes, unique in the batch. */
  id: string;
  /** A script. */
  command?: string;
  /** For the batch's agent. */
  prompt?: string;
  template?: string;
  /** The HTTPS URL of a repository to clone. The task then works in that. */
  git?: string;
  ref?: string;
  env?: Record<string, string | undefined>;
  /** Put in place before it starts. */
  files?: readonly TaskFile[];
  /** Files and folders to collect when it has finished. */
  outputs?: readonly string[];
  /** Of the command or prompt, and again of the check. */
  timeout?: Duration;
  /** A script that scores it: 1 if it succeeds and else 0, unless its last line is like `score: 0.5`. */
  check?: string;
  /** Put in place only when it has finished, with the check, so that an agent never sees them. */
  checkFiles?: readonly TaskFile[];
}

/** A file or folder for a task's sandbox. */
export interface TaskFile {
  /** Where it goes. A relative one starts where the task works. */
  path: string;
  text?: string;
  /** In place of a text, a file or folder in the batch's volume. */
  from?: string;
}

export interface BatchOptions extends CallOptions {
  /** Works wherever the ID does, for the newest batch that has it. */
  name?: string;
  /** What each task's sandbox is like, with its agent, where the task does not say. */
  sandbox?: Omit<CreateOptions, "signal">;
  /** How many run at once. The default is 4. */
  concurrency?: number;
  /** How many times each runs. The default is 1. */
  repeat?: number;
  /** Of a task that has none. The default is an hour. */
  timeout?: Duration;
  /** It stops at this cost. */
  budget?: number;
  /** It stops at this many tokens, in and out. */
  maxTokens?: number;
  /** Has the files that tasks name, and gets their outputs. The default is a new one, if any is needed. */
  volume?: string;
  /** Deletes that volume with the batch. */
  ownsVolume?: boolean;
}

export interface BatchWaitOptions extends CallOptions {
  /** Gets each result, from the first. A promise that it returns is awaited. */
  onResult?: (result: TaskResult) => unknown;
}

/** The record of a batch. */
export interface BatchInfo {
  id: string;
  name?: string;
  state: "running" | "completed" | "cancelled" | "over_budget";
  tasks: number;
  repeat: number;
  concurrency: number;
  /** How many results it has when it has ended, however it ends. */
  total: number;
  done: number;
  running: number;
  /** How many results have each status. */
  counts: Partial<Record<TaskStatus, number>>;
  /** The mean of the results that have one. */
  score: number | null;
  tokens: Tokens;
  /** Of the results so far. */
  cost: number;
  budget?: number;
  maxTokens?: number;
  /** What holds it up, while something does. */
  waiting?: string;
  volume?: string;
  createdAt: Date;
  endedAt: Date | null;
}

/** `error` means that it could not be run, and `cancelled` or `skipped` that the batch was stopped. */
export type TaskStatus = "passed" | "failed" | "timed_out" | "error" | "cancelled" | "skipped";

/** How one run of a task ended. */
export interface TaskResult {
  /** Counts the batch's results from 1, in the order that they came. */
  number: number;
  /** The task's. */
  id: string;
  /** Which of its runs this is, from 1. */
  repeat: number;
  status: TaskStatus;
  /** Null unless it passed, failed or timed out, and for a prompt with no check. */
  score: number | null;
  error?: string;
  /** Of its command. */
  exitCode?: number;
  /** Its command's, as `stderr` is. Of more than 64 KiB, the start and the end. */
  stdout?: string;
  stderr?: string;
  /** Its agent's last message. */
  reply?: string;
  /** Its check's two streams, each cut likewise at 32 KiB. */
  checkOutput?: string;
  /** Some of the command's or the check's output was cut. */
  truncated?: boolean;
  /** The folder of the batch's volume with what was collected, and an agent's transcript. */
  outputs?: string;
  /** The outputs that could not be collected, and why. */
  missing?: string[];
  /** Where it ran, for the audit log. */
  sandbox?: string;
  turn?: string;
  /** More than 1 only after a failure of Paddock's own. */
  attempts: number;
  /** In seconds. */
  duration: number;
  tokens: Tokens;
  cost: number;
}

/** Two batches side by side. */
export interface Comparison {
  before: BatchInfo;
  after: BatchInfo;
  /** Those that got worse come first. */
  tasks: TaskComparison[];
  better: number;
  worse: number;
  same: number;
  /** How many have a score in only one of the two, or in neither. */
  unpaired: number;
}

/** One task in two batches. */
export interface TaskComparison {
  id: string;
  /** Its mean score, or null if it has none. */
  before: number | null;
  after: number | null;
  change: "worse" | "better" | "same" | "unpaired";
}
