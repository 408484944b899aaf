import type { Identity, Page, Scope } from "@paddock-run/sdk";
import {
  keepPreviousData,
  QueryCache,
  QueryClient,
  type QueryKey,
  useInfiniteQuery,
  useQuery,
  type UseQueryResult,
} from "@tanstack/react-query";
import { useMemo } from "react";
import { api, notice, passing, session } from "./session";

export const cache = new QueryClient({
  queryCache: new QueryCache({ onError: notice }),
  defaultOptions: {
    queries: {
      retry: false, // the SDK has
      refetchInterval: (query) => passing(query.state.error) && 3000,
      refetchOnWindowFocus: false,
      networkMode: "always", // a server on this machine is there with no network
      structuralSharing: false,
      gcTime: 60_000,
    },
  },
});

// Another session may be another team's.
session.subscribe(() => cache.clear());

/** What a page needs to know of something that it has asked for. */
export interface Fetched<T> {
  data: T | undefined;
  error: Error | null;
  refetch: () => unknown;
}

interface Options {
  enabled?: boolean;
  /** Fetches it again after so many milliseconds, while the page is in view. */
  every?: number;
  /** Goes on showing what the last key gave until this one's has come. */
  keep?: boolean;
  /** It never changes. */
  fixed?: boolean;
  /** What an earlier visit fetched is not shown meanwhile. */
  fresh?: boolean;
}

/** Fetches something. Its key begins with the name under which `refresh` and `useLive` fetch it again. */
export function useFetch<T>(
  queryKey: QueryKey,
  fetch: (options: { signal: AbortSignal }) => Promise<T>,
  { enabled, every, keep, fixed, fresh }: Options = {},
): UseQueryResult<T> {
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => fetch({ signal }),
    enabled,
    ...(every && { refetchInterval: every }),
    ...(keep && { placeholderData: keepPreviousData }),
    ...(fresh && { gcTime: 0 }),
    ...(fixed && { staleTime: "static" }),
  });
}

export interface Paged<T> extends Fetched<T[]> {
  /** Fetches the next page. It is absent after the last. */
  more: (() => void) | undefined;
}

/** Fetches a list by pages, newest first. */
export function usePaged<T>(
  queryKey: QueryKey,
  fetch: (options: { order: "newest"; limit: number; cursor?: string; signal: AbortSignal }) => Promise<Page<T>>,
  limit = 100,
): Paged<T> {
  const query = useInfiniteQuery({
    queryKey,
    queryFn: ({ pageParam, signal }) => fetch({ order: "newest", limit, cursor: pageParam, signal }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.nextCursor,
    placeholderData: keepPreviousData,
    gcTime: 0, // or coming back would fetch every page that was ever scrolled to
  });
  const data = useMemo(() => query.data?.pages.flatMap(({ items }) => items), [query.data]);
  const more = (): void => {
    if (!query.isFetching) void query.fetchNextPage();
  };
  return { data, error: query.error, refetch: query.refetch, more: query.hasNextPage ? more : undefined };
}

/** Fetches again all that is on the page under some names. */
export async function refresh(...names: string[]): Promise<void> {
  await cache.invalidateQueries({ predicate: ({ queryKey }) => names.includes(String(queryKey[0])) });
}

export function useMe(): UseQueryResult<Identity> {
  return useFetch(["me"], (options) => api().me(options), { fixed: true });
}

export function useCan(scope: Scope | undefined): boolean {
  const scopes = useMe().data?.key.scopes;
  return !scope || (scopes?.includes(scope) ?? false);
}
