import type { TaskResult } from "../models.js";
import type { CallOptions } from "../options.js";

export interface BatchWaitOptions extends CallOptions {
  /** Gets each result, from the first. A promise that it returns is awaited. */
  onResult?: (result: TaskResult) => unknown;
}
