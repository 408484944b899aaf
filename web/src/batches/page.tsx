import "./batches.css";
import type { Batch, TaskResult } from "@paddock-run/sdk";
import { ListChecks, Square, Trash2 } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { Link } from "wouter";
import { useParam } from "../data/address";
import { useLive } from "../data/live";
import { go } from "../data/navigate";
import { useFetch } from "../data/queries";
import { api } from "../data/session";
import { useLog } from "../data/streams";
import { SandboxLink } from "../sandboxes/link";
import { allTokens, compact, cost, duration, number } from "../text/format";
import { line } from "../text/hostile";
import { Facts, JobState, State, Stats } from "../ui/bits";
import { Button } from "../ui/button";
import { confirm } from "../ui/dialog";
import { Choice, SearchBox } from "../ui/fields";
import { Notice, Problem, sentence } from "../ui/notice";
import { Output } from "../ui/output";
import { Page, Panel } from "../ui/page";
import { Rows } from "../ui/rows";
import { Empty, Loaded, Loading } from "../ui/states";
import { Progress, scoreOf, titleOf } from "./progress";

export function BatchPage({ id }: { id: string }): ReactNode {
  useLive({ batch: ["batch"] });
  const found = useFetch(["batch", id], (options) => api().batches.get(id, options));
  const batch = found.data;
  const stop = (of: Batch): void =>
    confirm("Stop", titleOf(of.info), "Its running tasks are cancelled, and the rest are skipped.", () => of.cancel());
  const remove = (of: Batch): void =>
    confirm("Delete", titleOf(of.info), "Its results go, and its own volume.", () =>
      api()
        .batches.delete(of.id)
        .then(() => go("/batches")),
    );
  const actions =
    batch &&
    (batch.info.endedAt ? (
      <Button icon={Trash2} needs="manage" onClick={() => remove(batch)}>
        Delete
      </Button>
    ) : (
      <Button icon={Square} needs="manage" onClick={() => stop(batch)}>
        Stop
      </Button>
    ));
  return (
    <Page
      title={batch?.info.name ?? id}
      parent={["/batches", "Batches"]}
      tag={batch && <JobState of={batch.info.state} />}
      actions={actions}
    >
      <Loaded of={found}>{(of) => <Results batch={of} />}</Loaded>
    </Page>
  );
}

function Results({ batch }: { batch: Batch }): ReactNode {
  const { info } = batch;
  const log = useLog(batch.id, (after, signal) => batch.events({ after, signal }));
  const [[search, setSearch], [show, setShow], [at, setAt]] = [useParam("search"), useParam("show"), useParam("at")];
  const results = useMemo(
    () =>
      log.entries.filter(
        ({ id, status }) =>
          id.toLowerCase().includes(search.toLowerCase()) && (!show || (status === "passed") === (show === "passed")),
      ),
    [log.entries, search, show],
  );
  const picked = log.entries[Number(at) - 1];
  const pick = (result: TaskResult): void => setAt(String(result.number));
  return (
    <>
      <Stats
        of={[
          ["Score", scoreOf(info.score)],
          ["Passed", `${number(info.counts.passed ?? 0)} of ${number(info.total)}`],
          ["Tokens", compact(allTokens(info.tokens))],
          ["Cost", cost(info.cost)],
        ]}
      />
      <Progress of={info} />
      {info.waiting && <Notice tone="amber">{sentence(info.waiting)}</Notice>}
      {log.error !== undefined && <Problem error={log.error} />}
      <div className="row flow">
        <SearchBox label="Search tasks" value={search} onSearch={setSearch} />
        <Choice
          label="Show"
          value={show}
          onChange={setShow}
          options={[
            ["", "All"],
            ["passed", "Passed"],
            ["not", "Not passed"],
          ]}
        />
      </div>
      <div className="split fill">
        <div className="card frame">
          {results.length > 0 ? (
            <Rows
              label="Results"
              className="results"
              items={results}
              height={38}
              keyOf={(result) => result.number}
              picked={picked?.number}
              onMove={pick}
              head={
                <>
                  <span>Task</span>
                  <span>Status</span>
                  <span className="numeric">Score</span>
                  <span className="numeric roomy">Time</span>
                </>
              }
            >
              {(result) => (
                <>
                  <button
                    type="button"
                    data-row
                    className="clip"
                    aria-current={result === picked}
                    onClick={() => pick(result)}
                  >
                    {line(result.id)}
                    {info.repeat > 1 && <span className="muted"> run {result.repeat}</span>}
                  </button>
                  <span>
                    <State of={result.status} />
                  </span>
                  <span className="numeric">{scoreOf(result.score)}</span>
                  <span className="numeric muted roomy">{duration(result.duration)}</span>
                </>
              )}
            </Rows>
          ) : log.entries.length < info.done ? (
            <Loading />
          ) : (
            <Empty icon={ListChecks} title={info.done ? "No result matches" : "No task has ended yet"} />
          )}
        </div>
        {picked && <Task result={picked} volume={info.volume} onClose={() => setAt(undefined)} />}
      </div>
    </>
  );
}

function Task({
  result,
  volume,
  onClose,
}: {
  result: TaskResult;
  volume: string | undefined;
  onClose: () => void;
}): ReactNode {
  const { sandbox, outputs, turn } = result;
  const texts = [
    ["Reply", result.reply],
    ["Output", result.stdout],
    ["Errors", result.stderr],
    ["Check", result.checkOutput],
  ] as const;
  return (
    <Panel
      label="The picked task"
      head={
        <>
          <h2 className="grow clip">{line(result.id)}</h2>
          <State of={result.status} />
        </>
      }
      onClose={onClose}
    >
      {result.error && <Notice tone="red">{sentence(result.error)}</Notice>}
      <Facts
        of={[
          ["Score", scoreOf(result.score)],
          ["Exit code", result.exitCode],
          ["Time", duration(result.duration)],
          ["Cost", cost(result.cost)],
          ["What it did", sandbox && <SandboxLink id={sandbox} to={turn ? "/agent" : ""} />],
          [
            "Outputs",
            volume && outputs && (
              <Link
                className="link mono"
                href={`/volumes/${volume}?path=${encodeURIComponent(outputs.replace(/^\/?/, "/"))}`}
              >
                {line(outputs)}
              </Link>
            ),
          ],
          ["Not collected", result.missing?.join("; ")],
        ]}
      />
      {texts.map(
        ([name, text]) =>
          text && (
            <section key={name} className="stack tight">
              <h3>{name}</h3>
              <Output text={text} />
            </section>
          ),
      )}
    </Panel>
  );
}
