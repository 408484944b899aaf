import { useEffect, useEffectEvent, useState } from "react";
import { notice, passing } from "./session";
import { Store, useStore } from "./store";

const inView = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => inView.set(!document.hidden));

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * Runs a stream until it ends, and again whenever its connection is lost or its key changes. A null key runs none.
 * A tab that is out of view lets go of it, since a browser has only six connections to a server for all of its tabs.
 * It returns the failure of the last try, until the stream calls `alive`.
 */
export function useStream(key: string | null, run: (signal: AbortSignal, alive: () => void) => Promise<void>): unknown {
  const [failure, setFailure] = useState<{ key: string; error: unknown }>();
  const visible = useStore(inView);
  const attempt = useEffectEvent(run);
  useEffect(() => {
    if (key === null || !visible) return undefined;
    const controller = new AbortController();
    const stopped = (): boolean => controller.signal.aborted;
    const alive = (): void => setFailure(undefined);
    void (async () => {
      while (!stopped()) {
        try {
          await attempt(controller.signal, alive);
          return alive();
        } catch (error) {
          if (stopped()) return;
          notice(error);
          setFailure({ key, error });
          if (!passing(error)) return;
          await sleep(1000);
        }
      }
    })();
    return () => controller.abort();
  }, [key, visible]);
  return failure?.key === key ? failure.error : undefined;
}

export interface Log<T> {
  entries: readonly T[];
  ended: boolean;
  error: unknown;
}

/** Gathers the entries of a log. `open` is told how many it already has, and gives the rest. Give the component the log's key too. */
export function useLog<T>(key: string | null, open: (after: number, signal: AbortSignal) => AsyncIterable<T>): Log<T> {
  const [gathered] = useState<T[]>([]);
  const [log, setLog] = useState({ entries: [] as readonly T[], ended: false });
  const error = useStream(log.ended ? null : key, async (signal, alive) => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let ended = false;
    const show = (): void => {
      clearTimeout(timer);
      timer = undefined;
      setLog({ entries: [...gathered], ended });
    };
    try {
      for await (const entry of open(gathered.length, signal)) {
        gathered.push(entry);
        if (timer === undefined) alive();
        timer ??= setTimeout(show, 40); // one drawing for a burst
      }
      ended = true;
    } finally {
      show();
    }
  });
  return { ...log, error };
}

/** Leaves out the start of a log that can only be read from its beginning. */
export async function* skipping<T>(count: number, entries: AsyncIterable<T>): AsyncGenerator<T> {
  for await (const entry of entries) if (count-- <= 0) yield entry;
}
