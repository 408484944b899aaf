import type { SnapshotInfo } from "@paddock-run/sdk";
import { useFetch } from "../data/queries";
import { api } from "../data/session";
import { undoneBy } from "./entries";

/** The events that outdate what `usePast` has. */
export const pastCauses = { snapshots: ["snapshot.create", "snapshot.delete"], rewinds: ["sandbox.rewind"] };

interface Past {
  snapshots: SnapshotInfo[] | undefined;
  /** Whether a rewind has left a time behind. A turn goes by its checkpoint, since it is on record from before its first state until after its last. */
  undone: (time: Date, checkpoint?: string) => boolean;
}

/** A sandbox's saved states, and what its rewinds have undone. */
export function usePast(sandbox: string): Past {
  const snapshots = useFetch(["snapshots", sandbox], (options) => api().snapshots.list({ ...options, sandbox })).data;
  const rewinds = useFetch(["rewinds", sandbox], (options) =>
    api().audit.list({ ...options, sandbox, types: ["sandbox.rewind"], last: 200 }),
  ).data;
  const undone = undoneBy(rewinds ?? [], snapshots ?? []);
  return {
    snapshots,
    undone: (time, checkpoint) =>
      undone((checkpoint && snapshots?.find(({ id }) => id === checkpoint)?.createdAt) || time),
  };
}
