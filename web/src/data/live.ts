import type { AuditEvent } from "@paddock-run/sdk";
import { useEffect } from "react";
import { cache } from "./queries";
import { api } from "./session";
import { Store } from "./store";
import { sleep, useStream } from "./streams";

/** Whether the page has lost its stream of news. */
export const offline = new Store(false);

/** The names of the queries that are being fetched again, and whether there has been more news of each since. */
const stale = new Map<string, boolean>();

/** Fetches a query again, and takes no more than a quarter of the time for that however much happens. */
async function renew(name: string): Promise<void> {
  const busy = stale.has(name);
  stale.set(name, true);
  if (busy) return;
  while (stale.get(name)) {
    const began = performance.now();
    // A fetch that is under way may have been answered before the news.
    stale.set(name, cache.isFetching({ queryKey: [name] }) > 0);
    await cache.invalidateQueries({ queryKey: [name] }, { cancelRefetch: false });
    await sleep(Math.max(250, 3 * (performance.now() - began)));
  }
  stale.delete(name);
}

function isOfType({ type }: Pick<AuditEvent, "type">, patterns: readonly string[]): boolean {
  return patterns.some((pattern) => pattern === "*" || type === pattern || type.startsWith(`${pattern}.`));
}

/** Keeps queries up to date, by one stream of the audit log. Each query's name has the types of event that change it. */
export function useLive(causes: Record<string, readonly string[]>, sandbox?: string): void {
  const types = [...new Set(Object.values(causes).flat())];
  const failure = useStream(JSON.stringify([sandbox, types]), async (signal, alive) => {
    const [last] = await api().audit.list({ sandbox, last: 1, signal });
    alive();
    // For all that happened before the stream began.
    for (const name in causes) void renew(name);
    for await (const event of api().audit.follow({ sandbox, types, after: last?.sequence ?? 0, signal })) {
      for (const [name, patterns] of Object.entries(causes)) if (isOfType(event, patterns)) void renew(name);
    }
  });
  useEffect(() => {
    offline.set(failure !== undefined);
    return () => offline.set(false);
  }, [failure]);
}
