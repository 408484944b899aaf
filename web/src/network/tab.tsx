import type { HostTraffic, Refusal, Sandbox } from "@paddock-run/sdk";
import { Globe } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { useFetch } from "../data/queries";
import { api } from "../data/session";
import { hrefOf } from "../sandboxes/link";
import { bytes, number } from "../text/format";
import { line } from "../text/hostile";
import { Ago, Chips } from "../ui/bits";
import { sentence } from "../ui/notice";
import { Empty, Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { Allow } from "./allow";
import { Policy } from "./policy";

export function Network({ id, box }: { id: string; box: Sandbox | undefined }): ReactNode {
  const hosts = useFetch(["hosts", id], (options) => api().audit.hosts({ ...options, sandbox: id }));
  const tally = (n: number, tone: string): ReactNode => (
    <span className="toned" data-tone={n > 0 ? tone : "grey"}>
      {number(n)}
    </span>
  );
  const allow = (refusal: Refusal | undefined): ReactNode =>
    box && refusal?.wouldAllow && <Allow box={box} rule={refusal.wouldAllow} />;
  const columns: Column<HostTraffic>[] = [
    {
      name: "Host",
      kind: "main",
      cell: ({ host, refusal }) => (
        <>
          {host ? (
            <Link
              className="name mono"
              href={hrefOf(id, `/timeline?lane=network&search=${encodeURIComponent(host.slice(0, 200))}`)}
            >
              {line(host)}
            </Link>
          ) : (
            "All others"
          )}
          {refusal && (
            <div className="muted small clip" title={line(refusal.target)}>
              {sentence(refusal.reason)}
            </div>
          )}
          <div className="narrow-only">{allow(refusal)}</div>
        </>
      ),
    },
    { name: "Allowed", kind: "numeric", cell: ({ allowed }) => tally(allowed, "green") },
    { name: "Refused", kind: "numeric", cell: ({ refused }) => tally(refused, "red") },
    { name: "Sent", kind: "numeric", minor: true, cell: ({ sent }) => bytes(sent) },
    { name: "Received", kind: "numeric", minor: true, cell: ({ received }) => bytes(received) },
    { name: "Credentials", minor: true, cell: ({ secrets }) => <Chips items={secrets} most={2} /> },
    { name: "Last", minor: true, cell: ({ lastAt }) => <Ago time={lastAt} /> },
    {
      name: "Actions",
      kind: "actions",
      minor: true,
      cell: ({ refusal }) => allow(refusal),
    },
  ];
  return (
    <>
      <section className="card">
        <header>
          <h2>Traffic by host</h2>
        </header>
        <Loaded
          of={hosts}
          empty={
            <Empty
              icon={Globe}
              title="It has not tried to reach anything"
              text="Each host that it reaches, or is refused, shows here."
            />
          }
        >
          {(items) => <Table label="Traffic by host" items={items} columns={columns} keyOf={({ host }) => host} />}
        </Loaded>
      </section>
      {box && <Policy box={box} />}
    </>
  );
}
