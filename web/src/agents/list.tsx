import type { Turn } from "@paddock-run/sdk";
import { Bot } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useParam } from "../data/address";
import { useLive } from "../data/live";
import { usePaged } from "../data/queries";
import { api } from "../data/session";
import { hrefOf } from "../sandboxes/link";
import { allTokens, compact, cost } from "../text/format";
import { line } from "../text/hostile";
import { Ago, JobState, Snippet } from "../ui/bits";
import { Choice } from "../ui/fields";
import { Page } from "../ui/page";
import { Empty, Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";

const columns: Column<Turn>[] = [
  {
    name: "Prompt",
    kind: "main",
    cell: ({ info }) => (
      <>
        <Link className="name" href={hrefOf(info.sandbox, `/agent?session=${encodeURIComponent(info.session)}`)}>
          {line(info.prompt, 200)}
        </Link>
        <div className="muted small clip">
          {line(`Turn ${info.number} of ${info.session} in ${info.sandbox} · ${info.harness}`)}
        </div>
      </>
    ),
  },
  { name: "State", cell: ({ info }) => <JobState of={info.state} /> },
  { name: "Files", kind: "numeric", minor: true, cell: ({ info }) => info.files.length },
  { name: "Tokens", kind: "numeric", minor: true, cell: ({ info }) => compact(allTokens(info.tokens)) },
  { name: "Cost", kind: "numeric", minor: true, cell: ({ info }) => cost(info.cost) },
  { name: "Begun", minor: true, cell: ({ info }) => <Ago time={info.createdAt} /> },
];

export function AgentsPage(): ReactNode {
  const [show, setShow] = useParam("show");
  useLive({ turns: ["turn"] });
  const turns = usePaged(["turns", show], (options) =>
    api().turns.page({ ...options, unended: show === "open" || undefined }),
  );
  const empty = show ? (
    <Empty icon={Bot} title="No agent is at work" />
  ) : (
    <Empty
      icon={Bot}
      title="No agent has run yet"
      text="Open a sandbox and give it a prompt on its Agent tab, or start one from a shell."
    >
      <Snippet>
        {
          "paddock secret set ANTHROPIC_API_KEY --scope api.anthropic.com < key.txt\npaddock create --name work --harness claude-code\npaddock agent prompt work 'Print the first 100 primes'"
        }
      </Snippet>
    </Empty>
  );
  return (
    <Page
      title="Agents"
      about="Every turn that a coding agent has taken, the latest first."
      actions={
        <Choice
          label="Show"
          value={show}
          onChange={setShow}
          options={[
            ["", "All"],
            ["open", "Under way"],
          ]}
        />
      }
    >
      <div className="card">
        <Loaded of={turns} empty={empty}>
          {(items) => <Table label="Turns" items={items} columns={columns} keyOf={({ id }) => id} more={turns.more} />}
        </Loaded>
      </div>
    </Page>
  );
}
