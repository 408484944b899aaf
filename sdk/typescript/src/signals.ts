/** Returns a signal that aborts when `parent` does. Calling `abort` also removes the listener from `parent`. */
export function childSignal(parent: AbortSignal | undefined): { signal: AbortSignal; abort: () => void } {
  const controller = new AbortController();
  const abort = (): void => {
    parent?.removeEventListener("abort", abort);
    controller.abort(parent?.reason);
  };
  if (parent?.aborted) abort();
  else parent?.addEventListener("abort", abort);
  return { signal: controller.signal, abort };
}

/** Waits for a promise that other callers share. An abort stops only this wait, not the work. */
export async function unlessAborted<T>(work: Promise<T>, outer: AbortSignal | undefined): Promise<T> {
  const { signal, abort } = childSignal(outer);
  const aborted = new Promise((resolve) => {
    signal.addEventListener("abort", resolve);
  });
  try {
    await Promise.race([work, signal.aborted || aborted]);
    signal.throwIfAborted();
    return await work;
  } finally {
    abort();
  }
}

/** How long an aborted call may continue in order to delete what it created. */
export const undoTimeoutMs = 20_000;

/** Runs work that creates something. If `signal` aborts, it still waits for the work, then undoes it and throws. */
export async function undoIfAborted<T>(
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
  undo: (made: T, signal: AbortSignal) => Promise<unknown>,
): Promise<T> {
  signal?.throwIfAborted();
  const delayed = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const onAbort = (): void => {
    timer = setTimeout(() => delayed.abort(), undoTimeoutMs);
  };
  signal?.addEventListener("abort", onAbort);
  try {
    const made = await work(delayed.signal);
    if (signal?.aborted) await undo(made, delayed.signal);
    return made;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", onAbort);
    signal?.throwIfAborted();
  }
}
