import type { TaskResult } from "../models.js";
import type { CallOptions } from "../options.js";

export interface BatchWaitOptions extends CallOptions {
  /** Receives every result, from the first. If it returns a promise, the SDK awaits the promise. */
  onResult?: (result: TaskResult) => unknown;
}
