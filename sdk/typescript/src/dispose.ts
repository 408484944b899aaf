import { NotFoundError } from "./errors.js";

// Compiled `await using` looks this symbol up, and some browsers lack it.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("Symbol.asyncDispose");

/** Waits for all of the work before it reports a failure, so that one does not leave the rest undone. */
export async function settle(work: Iterable<PromiseLike<unknown>>): Promise<void> {
  for (const outcome of await Promise.allSettled(work)) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** For tidying up, where it does not matter that another came first. */
export async function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    // With no code, it is a proxy that has lost the server.
    if (error instanceof NotFoundError && error.code) return undefined;
    throw error;
  }
}
