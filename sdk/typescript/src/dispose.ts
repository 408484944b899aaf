import { NotFoundError } from "./errors.js";

// Compiled `await using` statements need this symbol, and some browsers do not define it.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("Symbol.asyncDispose");

/** Like `Promise.all`, but waits for every promise before it throws, so one failure cannot cut the rest short. */
export async function awaitAll(work: Iterable<PromiseLike<unknown>>): Promise<void> {
  for (const outcome of await Promise.allSettled(work)) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** Returns undefined if the resource no longer exists. Cleanups use this, because someone else may delete first. */
export async function ignoreNotFound<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    // A 404 with no code comes from a proxy that cannot reach the server, and says nothing about the resource.
    if (error instanceof NotFoundError && error.code) return undefined;
    throw error;
  }
}
