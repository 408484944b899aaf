import type { BatchInfo } from "@paddock-run/sdk";
import type { ReactNode } from "react";
import { line } from "../text/hostile";
import { Meter } from "../ui/charts";

export const titleOf = ({ id, name }: BatchInfo): string => line(name ?? id);
export const scoreOf = (score: number | null): string => (score === null ? "–" : score.toFixed(2));

export function Progress({ of: { counts, total, done }, width }: { of: BatchInfo; width?: number }): ReactNode {
  const { passed = 0, failed = 0, timed_out: late = 0, error = 0 } = counts;
  const parts = [
    ["green", passed],
    ["red", failed + error],
    ["amber", late],
    ["grey", done - passed - failed - error - late],
  ] as const;
  return (
    <Meter
      width={width}
      label={`${passed} passed, ${done - passed} not, ${total - done} to come`}
      parts={parts.map(([tone, n]) => [tone, n / total])}
    />
  );
}
