import type { AuditEvent, SnapshotInfo } from "@paddock-run/sdk";
import { detail } from "../text/detail";
import { type Lane, laneOf } from "./lanes";

/** One thing that a sandbox did, with its end if that is known. */
export interface Entry {
  event: AuditEvent;
  end?: AuditEvent | undefined;
  lane: Lane;
}

/** What a start and its end have in common. */
function pairOf(event: AuditEvent): string | undefined {
  const [family, step] = event.type.split(".");
  if (family === "turn") return step === "start" || step === "end" ? event.target : undefined;
  if (family === "net") return event.spanId;
  return detail(event, family === "code" ? "cell" : "command");
}

/** Makes entries of events, which are newest first. */
export function entriesOf(events: readonly AuditEvent[]): Entry[] {
  const ends = new Map<string | undefined, AuditEvent>();
  for (const event of events) if (!laneOf(event.type)) ends.set(pairOf(event), event);
  ends.delete(undefined);
  return events.flatMap((event) => {
    const lane = laneOf(event.type);
    return lane ? [{ event, lane, end: ends.get(pairOf(event)) }] : [];
  });
}

/** Tells whether a time lies in a stretch that a rewind has left behind. `rewinds` are oldest first. */
export function undoneBy(rewinds: readonly AuditEvent[], snapshots: readonly SnapshotInfo[]): (time: Date) => boolean {
  const stretches: [from: Date, to: Date][] = [];
  const undone = (time: Date): boolean => stretches.some(([from, to]) => time > from && time <= to);
  for (const rewind of rewinds.toReversed()) {
    // A rewind that has itself been undone undoes nothing.
    const target = undone(rewind.time) ? undefined : snapshots.find(({ id }) => id === detail(rewind, "snapshot"));
    if (target) stretches.push([target.createdAt, new Date(rewind.time.getTime() - 1)]);
  }
  return undone;
}

/** The saved states on each side of an entry. With none before there is only the template, and with none after only the present. */
export interface Bracket {
  before?: string | undefined;
  after?: string | undefined;
}

/** `snapshots` are the sandbox's own, oldest first, and `head` is its newest saved state. */
export function bracketOf(
  { event, end }: Entry,
  snapshots: readonly SnapshotInfo[],
  head: string | undefined,
): Bracket {
  const byId = new Map(snapshots.map((snapshot) => [snapshot.id, snapshot]));
  if (event.type === "sandbox.rewind") return { before: detail(event, "undo"), after: detail(event, "snapshot") };
  const own = byId.get(event.type === "snapshot.create" ? (event.target ?? "") : "");
  if (own) return { before: own.parent, after: own.id };
  const after = snapshots.find(({ createdAt }) => createdAt >= (end ?? event).time);
  // By descent and not by time, since a rewind may lie between two snapshots.
  let before = after ? after.parent : head;
  for (let at = byId.get(before ?? ""); at && at.createdAt > event.time; at = byId.get(before ?? ""))
    before = at.parent;
  return { before, after: after?.id };
}
