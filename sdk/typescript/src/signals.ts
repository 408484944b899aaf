/** A signal of the SDK's own, which the caller's signal aborts too. `abort` also lets go of the caller's. */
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

/** Stops waiting for work that others share, and leaves that work alone. */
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

/** For how many milliseconds an aborted call goes on in order to delete what it made. */
export const undoTime = 20_000;

/** Awaits work that makes something even if `signal` aborts, and then undoes the work and throws. */
export async function undoneIfAborted<T>(
  signal: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
  undo: (made: T, signal: AbortSignal) => Promise<unknown>,
): Promise<T> {
  signal?.throwIfAborted();
  const longer = new AbortController();
  let timer: ReturnType<typeof setTimeout> | undefined;
  const onAbort = (): void => {
    timer = setTimeout(() => longer.abort(), undoTime);
  };
  signal?.addEventListener("abort", onAbort);
  try {
    const made = await work(longer.signal);
    if (signal?.aborted) await undo(made, longer.signal);
    return made;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", onAbort);
    signal?.throwIfAborted();
  }
}
