import type { BatchInfo, TaskComparison } from "@paddock-run/sdk";
import { ArrowLeftRight } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useLive } from "../data/live";
import { go } from "../data/navigate";
import { useFetch } from "../data/queries";
import { api } from "../data/session";
import { allTokens, compact, cost, number } from "../text/format";
import { line } from "../text/hostile";
import { JobState, State, Stats } from "../ui/bits";
import { Button } from "../ui/button";
import { Page } from "../ui/page";
import { Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { Progress, scoreOf, titleOf } from "./progress";

function Side({ name, of }: { name: string; of: BatchInfo }): ReactNode {
  return (
    <section className="card padded stack" aria-label={name}>
      <div className="row">
        <span className="muted">{name}</span>
        <Link className="name clip grow" href={`/batches/${of.id}`}>
          {titleOf(of)}
        </Link>
        <JobState of={of.state} />
      </div>
      <Progress of={of} />
      <p className="muted">
        Score <b>{scoreOf(of.score)}</b> · {number(of.counts.passed ?? 0)} of {number(of.total)} passed ·{" "}
        {compact(allTokens(of.tokens))} tokens · cost {cost(of.cost)}
      </p>
    </section>
  );
}

export function ComparePage({ before, after }: { before: string; after: string }): ReactNode {
  useLive({ comparison: ["batch.result", "batch.end"] });
  const comparison = useFetch(["comparison", before, after], (options) =>
    api().batches.compare(before, after, options),
  );
  const score = (batch: string, task: string, n: number | null): ReactNode =>
    n === null ? (
      scoreOf(n)
    ) : (
      <Link className="name" href={`/batches/${batch}?search=${encodeURIComponent(task)}`}>
        {scoreOf(n)}
      </Link>
    );
  const columns: Column<TaskComparison>[] = [
    { name: "Task", kind: "main", cell: ({ id }) => line(id) },
    { name: "Before", kind: "numeric", cell: (task) => score(before, task.id, task.before) },
    { name: "After", kind: "numeric", cell: (task) => score(after, task.id, task.after) },
    { name: "Change", cell: ({ change }) => <State of={change} /> },
  ];
  return (
    <Page
      title="Comparison"
      parent={["/batches", "Batches"]}
      actions={
        <Button icon={ArrowLeftRight} onClick={() => go(`/batches/${after}/compare/${before}`)}>
          Swap
        </Button>
      }
    >
      <Loaded of={comparison}>
        {(found) => (
          <>
            <div className="charts">
              <Side name="Before" of={found.before} />
              <Side name="After" of={found.after} />
            </div>
            <Stats
              of={[
                ["Better", number(found.better)],
                ["Worse", number(found.worse)],
                ["Same", number(found.same)],
                ["Unpaired", number(found.unpaired)],
              ]}
            />
            <div className="card">
              <Table label="Tasks" items={found.tasks} columns={columns} keyOf={({ id }) => id} />
            </div>
          </>
        )}
      </Loaded>
    </Page>
  );
}
