import type { AuditEvent, AuditFilter } from "@paddock-run/sdk";
import { useRef } from "react";
import { cache, type Paged, useFetch } from "./queries";
import { api, notice } from "./session";

const pageSize = 200;

/** A run of the log with no gap in it, newest first. */
interface Run {
  events: AuditEvent[];
  /** It goes back to the first event that matches. */
  whole: boolean;
}

async function lastOf(filter: AuditFilter): Promise<Run> {
  const events = (await api().audit.list({ ...filter, last: pageSize, limit: pageSize })).reverse();
  return { events, whole: events.length < pageSize };
}

/** Reads the log backward by pages. A refresh fetches only what is new. */
export function useEvents(name: string, filter: AuditFilter): Paged<AuditEvent> {
  const key = [name, filter];
  const held = (): Run | undefined => cache.getQueryData<Run>(key);
  const query = useFetch(
    key,
    async ({ signal }): Promise<Run> => {
      const after = held()?.events[0]?.sequence;
      const news = await lastOf({ ...filter, after, signal });
      const run = held();
      // Too far behind to catch up, it begins again.
      return run && after && news.whole ? { ...run, events: [...news.events, ...run.events] } : news;
    },
    { keep: true },
  );
  const fetching = useRef(false);
  const more = (): void => {
    const before = held()?.events.at(-1)?.sequence;
    if (fetching.current || !before) return;
    fetching.current = true;
    lastOf({ ...filter, before })
      .then((older) => {
        const run = held();
        if (run?.events.at(-1)?.sequence !== before) return;
        cache.setQueryData<Run>(key, { events: [...run.events, ...older.events], whole: older.whole });
      }, notice)
      .finally(() => (fetching.current = false));
  };
  const run = query.data;
  return {
    data: run?.events,
    error: query.error,
    refetch: query.refetch,
    more: run?.whole === false ? more : undefined,
  };
}
