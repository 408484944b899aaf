import type { Batch } from "@paddock-run/sdk";
import { GitCompareArrows, ListChecks } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { useLive } from "../data/live";
import { go } from "../data/navigate";
import { usePaged } from "../data/queries";
import { api } from "../data/session";
import { cost, number } from "../text/format";
import { Ago, JobState, Snippet } from "../ui/bits";
import { Button } from "../ui/button";
import { Page } from "../ui/page";
import { Empty, Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { Progress, scoreOf, titleOf } from "./progress";

export function BatchesPage(): ReactNode {
  useLive({ batches: ["batch"] });
  const batches = usePaged(["batches"], (options) => api().batches.page(options));
  const [ticked, setTicked] = useState<string[]>([]);
  const [after, before] = batches.data?.filter(({ id }) => ticked.includes(id)) ?? [];
  const tick = (id: string): void =>
    setTicked(ticked.includes(id) ? ticked.filter((each) => each !== id) : [...ticked.slice(-1), id]);
  const columns: Column<Batch>[] = [
    {
      name: "Batch",
      kind: "main",
      cell: ({ id, info }) => (
        <div className="row">
          <input
            type="checkbox"
            aria-label={`Compare ${titleOf(info)}`}
            checked={ticked.includes(id)}
            onChange={() => tick(id)}
          />
          <Link className="name clip" href={`/batches/${id}`}>
            {titleOf(info)}
          </Link>
        </div>
      ),
    },
    { name: "State", cell: ({ info }) => <JobState of={info.state} /> },
    {
      name: "Results",
      minor: true,
      cell: ({ info }) => (
        <div className="row">
          <Progress of={info} width={140} />
          <span className="muted small numeric">
            {number(info.done)} of {number(info.total)}
          </span>
        </div>
      ),
    },
    { name: "Score", kind: "numeric", cell: ({ info }) => scoreOf(info.score) },
    { name: "Cost", kind: "numeric", minor: true, cell: ({ info }) => cost(info.cost) },
    { name: "Begun", minor: true, cell: ({ info }) => <Ago time={info.createdAt} /> },
  ];
  const compare = (
    <Button
      icon={GitCompareArrows}
      disabled={!before}
      onClick={() => go(`/batches/${before?.id ?? ""}/compare/${after?.id ?? ""}`)}
    >
      Compare
    </Button>
  );
  const empty = (
    <Empty
      icon={ListChecks}
      title="No batches yet"
      text="A batch runs each task of a file in a sandbox of its own, and scores it."
    >
      <Snippet>paddock batch run tasks.jsonl</Snippet>
    </Empty>
  );
  return (
    <Page title="Batches" about="Tick two to compare them, task by task." actions={compare}>
      <div className="card">
        <Loaded of={batches} empty={empty}>
          {(items) => (
            <Table label="Batches" items={items} columns={columns} keyOf={({ id }) => id} more={batches.more} />
          )}
        </Loaded>
      </div>
    </Page>
  );
}
