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
