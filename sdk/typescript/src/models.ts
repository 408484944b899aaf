// Generated from the OpenAPI document by `make generate`. DO NOT EDIT.

import type { TurnRef } from "./agents/types.js";
import type { TeamOption } from "./audit.js";
import type { BuildSource } from "./builds.js";
import type { Bytes } from "./bytes.js";
import type { Language } from "./code/types.js";
import type { Scope } from "./keys.js";
import type { CallOptions, Duration, OneOf, Size } from "./options.js";
import type { Isolation } from "./sandboxes/types.js";
import type { InputSchema, ToolContent } from "./tools/types.js";

/** starting, running, pausing, paused or failed. */
export type SandboxState = "starting" | "running" | "pausing" | "paused" | "failed";

/** passed, failed or timed_out; error if it could not be run; cancelled or skipped if the batch was stopped. */
export type TaskStatus = "passed" | "failed" | "timed_out" | "error" | "cancelled" | "skipped";

/** queued, running, or waiting for a person; then completed, failed, cancelled, timed_out or lost. */
export type TurnState = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled" | "timed_out" | "lost";

/** Selects and configures a coding agent. */
export interface AgentSettings {
  /** A name from `client.harnesses()`, or `acp:COMMAND` for any program that speaks ACP. */
  harness?: string;
  /** As the harness names it; PROVIDER/MODEL for one that has several providers. The default is the harness's own. */
  model?: string;
  /** Where the model's API is, in place of its provider's. */
  baseUrl?: string;
  /** Tools for the agent. */
  mcpServers?: readonly McpServer[];
}

/** Says which permission request to answer, and for how long. */
export interface AnswerOptions extends CallOptions {
  /** The default is the oldest that waits. */
  request?: string;
  /** Have the agent remember the answer, if it offers to. */
  always?: boolean;
}

/** A signed commitment to the present contents of a team's audit log. */
export interface AuditCheckpoint {
  /** A signed note. Keep it elsewhere, to check later exports against. */
  checkpoint: string;
  events: number;
  /** The server's public key. */
  key: string;
}

/** The number of audit events of one type and outcome in one time bucket. */
export interface AuditCount {
  start: Date;
  type: string;
  outcome?: "ok" | "failed" | "allowed" | "denied";
  count: number;
}

/** The number of audit events over time. */
export interface AuditCounts {
  /** The length of each part of the time. In seconds. */
  step: number;
  /** Oldest first. A part with no events has none. */
  items: AuditCount[];
}

/** An entry in the audit log. */
export interface AuditEvent {
  /** The version of the event format. */
  v: number;
  /** Counts from 1 in each team's log, in the order of arrival. */
  sequence: number;
  time: Date;
  team: string;
  /** For example, `net.request`. */
  type: string;
  /** The ID of an API key, or sandbox, server or visitor. */
  actor: string;
  /** Where the call came from. */
  address?: string;
  sandbox?: string;
  /** The command, path, URL or name. */
  target?: string;
  /** ok, failed, allowed or denied. */
  outcome?: "ok" | "failed" | "allowed" | "denied";
  /** What decided. */
  rule?: string;
  /** As stored in the log, so the keys are in snake_case. */
  details?: Record<string, unknown>;
  traceId?: string;
  spanId?: string;
  parentId?: string;
  /** Only where the team keeps content. */
  content?: Record<string, string>;
  contentSalt?: string;
  contentHash?: string;
}

/** The result of the server's check of its own audit log. */
export interface AuditVerdict {
  verified: boolean;
  /** What is wrong, if it is not verified. */
  error?: string;
  /** How many were read. */
  events: number;
  /** Of the log that was verified. */
  checkpoint?: string;
  /** The server's public key. */
  key: string;
}

/** An axis of a chart. */
export interface Axis {
  label: string;
  /** Such as linear, log, datetime or category. */
  scale: OneOf<"linear" | "log" | "datetime" | "category">;
  ticks: number[] | null;
  tickLabels: string[] | null;
}

/** The state and totals of a batch. */
export interface BatchInfo {
  id: string;
  name?: string;
  /** running; then completed, cancelled or over_budget. */
  state: "running" | "completed" | "cancelled" | "over_budget";
  tasks: number;
  repeat: number;
  concurrency: number;
  /** How many results it has when it has ended, however it ends. */
  total: number;
  done: number;
  running: number;
  /** How many results have each status. */
  counts: Partial<Record<TaskStatus, number>>;
  /** The mean of the results that have one. */
  score: number | null;
  tokens: Tokens;
  /** Of the results so far. */
  cost: number;
  budget?: number;
  maxTokens?: number;
  /** What holds it up, while something does. */
  waiting?: string;
  volume?: string;
  createdAt: Date;
  endedAt: Date | null;
}

/** The settings of a batch. */
export interface BatchOptions extends CallOptions {
  /** Works wherever the ID does, for the newest batch that has it. */
  name?: string;
  /** What each task's sandbox is like, with its agent, where the task does not say. */
  sandbox?: Omit<CreateOptions, "signal">;
  /** How many run at once; the default is 4. */
  concurrency?: number;
  /** How many times each runs; the default is 1. */
  repeat?: number;
  /** Of a task that has none; the default is an hour. */
  timeout?: Duration;
  /** It stops at this cost. */
  budget?: number;
  /** It stops at this many tokens, in and out. */
  maxTokens?: number;
  /** Has the files that tasks name, and gets their outputs. The default is a new one, if any is needed. */
  volume?: string;
  /** Delete that volume with the batch. */
  ownsVolume?: boolean;
}

/** One box of a box plot. `min` and `max` are the ends of its whiskers. */
export interface Box {
  label: string;
  min: number;
  firstQuartile: number;
  median: number;
  thirdQuartile: number;
  max: number;
  outliers: number[] | null;
}

/** Limits a sandbox's use of the gateway. */
export interface Budget {
  /** Open at once. */
  maxConnections?: number;
  /** Different names that are ever looked up. */
  maxNames?: number;
  /** Bytes a second, both ways together. */
  maxBandwidth?: Size;
}

/** The state of a template build. */
export interface Build {
  /** Its steps' traffic is in the audit log under this, in place of a sandbox's ID. */
  id: string;
  template: string;
  state: "running" | "succeeded" | "failed";
  digest?: string;
  error?: Problem;
  createdAt: Date;
  endedAt: Date | null;
}

/** Describes a new version of a template. Give one source: a Dockerfile, `image`, `archive` or `sandbox`. */
export interface BuildOptions extends CallOptions, TemplateSettings {
  /** NAME or NAME:TAG. An archive that Paddock exported has its own. */
  name?: string;
  /** Further tags. */
  tags?: readonly string[];
  /** The Dockerfile's text. The default is the `Dockerfile` of a context that is a directory or files in memory. */
  dockerfile?: string;
  /** The files that the build copies from. In a directory, what `.dockerignore` names is left out. */
  context?: BuildSource;
  /** More contexts, keyed by the names that `COPY --from` uses. */
  contexts?: Record<string, BuildSource>;
  /** The stage to build; the default is the last. */
  target?: string;
  args?: Record<string, string>;
  /** A template, or else an image in a registry. */
  image?: string;
  /** An OCI layout, or the output of `docker save` or `templates.export`. */
  archive?: BuildSource;
  /** One whose files to take. */
  sandbox?: string;
  /** What its steps may reach beside the package presets. */
  allow?: readonly string[];
  deny?: readonly string[];
  /** As for a sandbox. */
  secrets?: readonly string[];
  /** Leave out the package presets. */
  offline?: boolean;
  noCache?: boolean;
  /** Of its steps; the default is 4 GiB. */
  buildMemory?: Size;
  /** Logins, by the registry's host. */
  registries?: Record<string, RegistryLogin>;
}

/** The upper bound on what the sandboxes of a key or a team may be allowed to reach. */
export interface Ceiling {
  /** The ID of the key or team. */
  of: string;
  rules: string[];
}

/** The reason that a cell failed. */
export interface CellError {
  /** As its language calls it; or Timeout, Interrupted, KernelDied, KernelUnavailable or ExitStatus. */
  name: string;
  message: string;
  traceback: string;
}

/** The state of a cell, including how it ended. */
export interface CellInfo {
  id: string;
  context: string;
  language: Language;
  state: "queued" | "running" | "ended";
  /** Its place among its kernel's cells. */
  count: number;
  /** Null unless it has failed. */
  error: CellError | null;
  /** Of a bash cell's last command. */
  exitCode?: number;
  timedOut: boolean;
  /** It printed over 8 MiB, or had over 24 MiB of results. */
  truncated: boolean;
  /** The context lost its state, just before this cell or during it. */
  restarted: boolean;
  /** Explains what the error does not. */
  notice?: string;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** Says how to run a cell. */
export interface CellOptions extends CallOptions {
  /**
   * python, javascript, typescript, sql, bash, or the name of an installed Jupyter kernel. The default is the
   * context's, or else python.
   */
  language?: Language;
  /** An ID or name. A name that is new makes one. The default is the one that is named for the language. */
  context?: string;
  /** Variables for this cell alone. */
  env?: Record<string, string | undefined>;
  /** Interrupt it when it has run for this long; the default is never. */
  timeout?: Duration;
}

/** A path that differs between two states of a sandbox. */
export interface Change {
  path: string;
  /** The exact bytes of the path. It is absent if the path is valid UTF-8. */
  rawPath?: Bytes;
  type: "added" | "changed" | "removed";
  before?: Entry;
  after?: Entry;
  /** A unified diff, if they were asked for. */
  diff?: string;
  /** There is no diff, since a side is not UTF-8 text of up to 1 MiB. */
  binary?: boolean;
}

/** A file that a turn changed. */
export interface ChangedFile {
  path: string;
  type: "added" | "changed" | "removed";
}

/** The data that was plotted on one pair of axes. */
export interface Chart {
  /** That of its series, or mixed, or unknown if none could be read. */
  type: "line" | "scatter" | "bar" | "pie" | "box" | "mixed" | "unknown";
  title: string;
  x: Axis;
  y: Axis;
  series: Series[];
}

/** The packs that a garbage collection deleted and rewrote, and the bytes that it freed. */
export interface Collected {
  /** Packs. */
  deleted: number;
  /** Packs of which only a part was still needed. */
  rewritten: number;
  /** In bytes. */
  freed: number;
}

/** A column of a table. */
export interface Column {
  name: string;
  /** As its language calls it. */
  type: string;
}

/** The state of a command, including how it ended. */
export interface CommandInfo {
  id: string;
  /** running or ended. */
  state: "running" | "ended";
  pid: number;
  /** Cut at 2 KiB. */
  argv?: string[];
  /** Cut at 2 KiB. */
  script?: string;
  user: string;
  cwd: string;
  background: boolean;
  terminal: boolean;
  startedAt: Date;
  endedAt: Date | null;
  /** Null while it runs. As in a shell: 124 is a timeout, 127 no such program, and 128+N signal N. */
  exitCode: number | null;
  /** The signal that ended it. */
  signal?: string;
  timedOut: boolean;
  /** One of its processes was killed for memory. */
  outOfMemory: boolean;
  /** Explains an end that the output does not. */
  notice?: string;
  /** All that was written. */
  stdoutBytes: number;
  stderrBytes: number;
  /** The offset of the oldest byte that is kept. */
  stdoutStart: number;
  stderrStart: number;
  /** The offset of the next write to stdin. */
  stdinBytes: number;
}

/** A task-by-task comparison of two batches. */
export interface Comparison {
  before: BatchInfo;
  after: BatchInfo;
  /** Those that got worse come first. */
  tasks: TaskComparison[];
  better: number;
  worse: number;
  same: number;
  /** How many have a score in only one of the two, or in neither. */
  unpaired: number;
}

/** Describes a context: an interpreter that keeps its state between cells. */
export interface ContextInfo {
  id: string;
  name?: string;
  language: Language;
  /** One whose kernel has died is stopped until its next cell. */
  state: "idle" | "busy" | "stopped";
  user: string;
  /** Where its kernel starts. */
  cwd: string;
  pid?: number;
  /** How many its present kernel has run. */
  cells: number;
  createdAt: Date;
}

/** Describes a new context. */
export interface ContextOptions extends CallOptions {
  /** Works wherever its ID does. If a context has the name, that one is returned. */
  name?: string;
  /** As for a cell. */
  language?: Language;
  user?: string;
  cwd?: string;
  /** Laid over the sandbox's. */
  env?: Record<string, string | undefined>;
}

/** The size of a model's context window and how much of it is used, in tokens. */
export interface ContextWindow {
  used: number;
  size: number;
}

/**
 * Describes a new sandbox. If any coding agent setting is given, the harness is added to the template, and the
 * sandbox is granted the model's secret and hosts.
 */
export interface CreateOptions extends CallOptions, Budget, AgentSettings {
  /**
   * Works wherever an ID does. If a sandbox has the name, it is returned, or the create fails with conflict if that
   * has other settings.
   */
  name?: string;
  /** The default is base. */
  template?: OneOf<"base" | "code" | "browser">;
  /** A snapshot to start from. It gives the template, the sizes and the variables, and no rule or secret. */
  from?: string;
  /** Leave out that snapshot's memory and processes. */
  filesOnly?: boolean;
  /**
   * The kind of wall: gvisor or microvm. The default is what the team or key requires, else the snapshot's, else
   * the server's.
   */
  isolation?: Isolation;
  /** May be a fraction. The sizes default to the template's. */
  cpus?: number;
  memory?: Size;
  disk?: Size;
  /** The most processes and threads. */
  processes?: number;
  /** The most background commands at once; the default is 32. */
  maxBackground?: number;
  /** The lifetime; the default is none. */
  ttl?: Duration;
  /** How long it may be idle before it pauses; the default is 10 minutes, and 0 is for ever. */
  idle?: Duration;
  /** What happens at the end of the lifetime: pause, which is the default, or delete. */
  onExpire?: "pause" | "delete";
  /** Take no rolling snapshots, and delete it where another would pause. */
  ephemeral?: boolean;
  /** Variables for every command. */
  env?: Record<string, string | undefined>;
  labels?: Record<string, string>;
  volumes?: readonly Mount[];
  /**
   * What the sandbox may reach, such as pypi or GET example.com/api/*. With no rule and no secret, it has no
   * network.
   */
  allow?: readonly string[];
  /** Rules that win over those. */
  deny?: readonly string[];
  /** Each NAME or VARIABLE=NAME. The variable gets a placeholder, and the secret's scope is allowed. */
  secrets?: readonly string[];
  /** The HTTPS URL of a repository to clone into the home. Fetching from it is allowed. */
  git?: string;
  /** The branch, tag or commit to check out. */
  ref?: string;
}

/** A request or tunnel from a sandbox that may have changed something outside the sandbox. */
export interface Effect {
  /** Of its event in the audit log. */
  sequence: number;
  time: Date;
  /** A method and URL, or the address of a tunnel. */
  target: string;
  /** Of the reply, if there was one. */
  status?: number;
}

/** How each limit is enforced: cgroup_v1, cgroup_v2, pod, polling, cpu_affinity or file_system_size. */
export interface Enforcement {
  cpu: string;
  memory: string;
  processes: string;
  disk: string;
  output: string;
}

/** Describes a file, directory or symbolic link. */
export interface Entry {
  name: string;
  path: string;
  /** The exact bytes of the path. It is absent if the path is valid UTF-8. */
  rawPath?: Bytes;
  type: "file" | "directory" | "symlink" | "other";
  size: number;
  /** The permission bits in octal, such as 0644. */
  mode: string;
  owner: string;
  group: string;
  modifiedAt: Date;
  linkTarget?: string;
}

/** The reason that a sandbox failed. */
export interface Failure {
  /** out_of_memory, crashed, start_failed, start_timeout, shut_down or key_revoked. */
  reason: OneOf<"out_of_memory" | "crashed" | "start_failed" | "start_timeout" | "shut_down" | "key_revoked">;
  message: string;
}

/** A change that a watch recorded. */
export interface FileChange {
  sequence: number;
  /** A rename gives the old name, and a create the new. After an overflow, list the folder again. */
  type: "create" | "write" | "remove" | "rename" | "chmod" | "overflow";
  path: string;
  /** The exact bytes of the path. It is absent if the path is valid UTF-8. */
  rawPath?: Bytes;
}

/** Says where forks start from, and how they differ from their parent. */
export interface ForkOptions extends CallOptions {
  /** Their lifetime; 0 is none. By default they expire when their parent does. */
  ttl?: Duration;
  /** Laid over their parent's. */
  labels?: Record<string, string>;
  /** Forks from this snapshot instead of the present state. Give the snapshot, its ID or its name. */
  snapshot?: string | { id: string };
  /** Or from the end of this turn, with the conversation: an ID, a number, or last. */
  turn?: TurnRef;
  /** That turn's. */
  session?: string;
}

/** The state of a GPU lease: one command's use of a GPU. */
export interface GpuLeaseInfo {
  id: string;
  sandbox: string;
  /** Where the command runs. */
  sibling?: string;
  /** queued or running; then completed, whatever the exit code, timed_out, capped, cancelled or failed. */
  state: "queued" | "running" | "completed" | "timed_out" | "capped" | "cancelled" | "failed";
  /** The GPU's number on its host, or stand-in-N where there is no device at all. */
  device?: string;
  /** Its start. */
  command: string;
  exitCode: number | null;
  error?: string;
  /** The outputs that did not come back, and why. */
  missing: string[];
  /** The sibling is paused and not deleted, since it has outputs that could not come back. */
  kept?: boolean;
  /** In seconds. */
  maxTime: number;
  maxSpend?: number;
  gpuSeconds: number;
  cost: number;
  /** The number of the newest part of its output. */
  events: number;
  createdAt: Date;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** Says how to run a command on a GPU. */
export interface GpuOptions extends CallOptions {
  /** NAME or UID, optionally followed by :GROUP. The default is the template's user. */
  user?: string;
  /** The working directory. The default is the user's home directory. */
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** Files and folders that come back to the sandbox afterwards. Relative ones start from cwd. */
  outputs?: readonly string[];
  /** Of the sibling; the default is the sandbox's. */
  memory?: Size;
  cpus?: number;
  /** How long the command may run; the default is an hour. */
  maxTime?: Duration;
  /** It is stopped at this cost. */
  maxSpend?: number;
}

/** A secret that a sandbox may use. */
export interface Grant {
  name: string;
  variable: string;
  /** What the variable holds. It is worth nothing outside the sandbox. */
  placeholder: string;
  scope: string[];
}

/** An entry in the catalog of coding agents. */
export interface Harness {
  name: string;
  title: string;
  /** What is installed, with its version. It is empty if the template must have the program. */
  packages: string[];
  command: string;
  default: boolean;
  /** Paddock's own tests run it. */
  tested: boolean;
  /** What stands in the way of using it, or of keeping its key outside the sandbox. */
  limit?: string;
  providers: Provider[];
}

/** A summary of the traffic to one host, both allowed and refused. */
export interface HostTraffic {
  /** A name or an address. It is empty for all beyond the first 1000, and for refusals that were only counted. */
  host: string;
  /** Requests and tunnels. */
  allowed: number;
  refused: number;
  /** In bytes. */
  sent: number;
  /** In bytes. */
  received: number;
  /** The names of those that were sent there. */
  secrets: string[];
  lastAt: Date;
  /** The latest. */
  refusal?: Refusal;
}

/** An API key and the team that it belongs to. */
export interface Identity {
  team: Team;
  key: Key;
}

/** Describes an API key. */
export interface Key {
  id: string;
  team: string;
  name?: string;
  /** Shown once, when the key is made. */
  secret?: string;
  /** The start of the secret. */
  hint: string;
  scopes: Scope[];
  /** Its own, and those of the keys that it descends from. */
  ceilings: Ceiling[];
  createdAt: Date;
  expiresAt: Date | null;
  revokedAt: Date | null;
  /** The only kind of sandbox that it makes or works in. */
  requireIsolation?: Isolation;
}

/** Describes a new API key. */
export interface KeyOptions extends TeamOption {
  name?: string;
  /** From read, exec, manage, admin and operator. The default is the first three. */
  scopes?: readonly Scope[];
  /** The default is no expiry. */
  ttl?: Duration;
  /** Rules that its sandboxes can never go beyond. An empty list allows nothing. */
  ceiling?: readonly string[];
  /** microvm keeps it, and the keys that it makes, out of every other kind of sandbox. */
  requireIsolation?: Isolation;
}

/** An MCP server for a coding agent to use. Give its `url`, or a `command` that starts it in the sandbox. */
export interface McpServer {
  name: string;
  /** Of one that speaks HTTP. */
  url?: string;
  /** A line of shell that starts one in the sandbox. */
  command?: string;
}

/** The usage samples of one sandbox since it last started. */
export interface Measurements {
  /** Its ID. */
  sandbox: string;
  /** Oldest first, and last one of now. */
  samples: Sample[];
}

/** The usage of one group. Only the fields that the report is grouped by identify the group. */
export interface Metered {
  team?: string;
  teamName?: string;
  /** The key that made the sandbox. */
  key?: string;
  keyName?: string;
  /** Storage goes to the first sandbox of a lineage, a volume, or none for templates. */
  sandbox?: string;
  /** While it exists. */
  sandboxName?: string;
  model?: string;
  /** Of the hour or day, in UTC. */
  start?: Date;
  /** How long sandboxes ran. */
  seconds: number;
  /** That time, by the CPUs that they had. */
  cpuSeconds: number;
  /** That time, by the GiB of memory that they had. */
  memoryGibSeconds: number;
  storageGibSeconds: number;
  gpuSeconds: number;
  /** What the gateway carried, both ways. */
  egressBytes: number;
  tokens: Tokens;
  /** At the operator's prices of the time. */
  cost: number;
}

/** Attaches a volume to a path in a sandbox. */
export interface Mount {
  /** A name or an ID. */
  volume: string;
  path: string;
  /** A volume is read-only in many sandboxes, or writable in one. */
  readOnly?: boolean;
}

/** Changes to a sandbox's network. They apply atomically, in the order of these fields. */
export interface NetworkChange extends CallOptions, Budget {
  /** Replaces the whole list. */
  rules?: readonly Rule[];
  remove?: readonly string[];
  /** Put before the other rules. */
  allow?: readonly string[];
  /** Put before those. */
  deny?: readonly string[];
  /** Names of secrets. */
  revoke?: readonly string[];
  /** Secrets, each NAME or VARIABLE=NAME. */
  grant?: readonly string[];
}

/** What a sandbox is allowed to reach. */
export interface NetworkInfo extends Budget {
  /** The first that matches decides. Then come the secrets' scopes, and all else is denied. */
  rules: Rule[];
  secrets: Grant[];
  /** Traffic must be within each of them too. */
  ceilings: Ceiling[];
  /** The rules that each preset stands for on this server. */
  presets: Record<string, string[]>;
  /** Bytes a second, both ways together. In bytes. */
  maxBandwidth?: number;
}

/** A coding agent's request to use a tool. */
export interface Permission {
  id: string;
  tool: ToolUse;
  /** allowed, denied or cancelled; absent while it waits. */
  answer?: "allowed" | "denied" | "cancelled";
  /** policy, or the ID of the key that answered. */
  by?: string;
}

/** A step in a coding agent's plan. */
export interface PlanStep {
  text: string;
  /** pending, in_progress or completed. */
  status: OneOf<"pending" | "in_progress" | "completed">;
}

/**
 * A data point. Values are numbers, or strings as in a table. For a bar or a pie slice, `x` is its name or
 * position.
 */
export interface Point {
  x: number | string | null;
  y: number | string | null;
}

/** A warm pool: started sandboxes of one template, size and isolation that wait to be claimed. */
export interface Pool {
  template: string;
  isolation: Isolation;
  cpus: number;
  /** In bytes. */
  memory: number;
  /** In bytes. */
  disk: number;
  ready: number;
  size: number;
}

/** A port of a sandbox that has been given a URL. */
export interface Port {
  port: number;
  /** With the token in it, so it works as it is. */
  url: string;
  /** May be sent in the header Paddock-Token instead. */
  token?: string;
  /** Anyone who can reach the server may use it, with no token. */
  public: boolean;
}

/** Says who may use a port's URL. */
export interface PortOptions extends CallOptions {
  /** The default is false, or what it is already. */
  public?: boolean;
}

/** An error as the server reports it (RFC 9457). */
export interface Problem {
  status: number;
  title: string;
  /** Stable, for programs to act on. For example, `sandbox_not_found`. */
  code: string;
  /** The cause. */
  detail: string;
  /** The next step. */
  hint?: string;
}

/** A process in a sandbox. */
export interface ProcessInfo {
  pid: number;
  parent: number;
  user: string;
  argv: string[] | null;
  /** In bytes. */
  memory: number;
  /** The command that it descends from. */
  command?: string;
}

/** The progress of a built-in template's build. */
export interface Progress {
  step: string;
  percent: number;
}

/**
 * The settings of a turn. The coding agent's settings default to those of the session's last turn, or else to the
 * sandbox's.
 */
export interface PromptOptions extends CallOptions, AgentSettings {
  /** The conversation to go on with, or to begin; the default is main. */
  session?: string;
  /**
   * The caller's own ID for the turn. A prompt that is repeated under it returns the same turn, and never runs
   * again.
   */
  turn?: string;
  /** Where a new session works; the default is the sandbox's repository, or else its usual folder. */
  cwd?: string;
  /** How long it may run, not counting pauses; the default is a day. */
  timeout?: Duration;
  /**
   * How to answer the coding agent's requests to use a tool. The default is `allow`. With `ask`, each request waits
   * for `approve` or `deny`.
   */
  permissions?: "allow" | "ask" | "deny";
}

/** A service that hosts models. */
export interface Provider {
  name: string;
  /** The name of the secret with its key, and of the variable that gets the placeholder. */
  secret: string;
  url: string;
}

/** Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit. */
export interface Quota {
  /** How many may run at once. */
  sandboxes?: number;
  /** Of those together. */
  cpus?: number;
  /** Of those together. In bytes. */
  memory?: number;
  /** At this cost within a period its sandboxes pause, and none starts. */
  spend?: number;
  /** day or month in UTC, or total; the default is month. */
  period?: "day" | "month" | "total";
}

/** Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit. */
export interface QuotaOptions extends CallOptions {
  /** How many may run at once. */
  sandboxes?: number;
  /** Of those together. */
  cpus?: number;
  /** Of those together. */
  memory?: Size;
  /** At this cost within a period its sandboxes pause, and none starts. */
  spend?: number;
  /** day or month in UTC, or total; the default is month. */
  period?: "day" | "month" | "total";
}

/** A quota, and how much of it is in use. */
export interface QuotaStatus {
  /** The ID of a team or key. */
  owner: string;
  quota: Quota;
  /** The amounts in use. An amount of 0 is omitted. */
  used: Quota;
  /** The spend has reached its cap. */
  capped: boolean;
}

/** An occasion on which a sandbox restarted from an older state and lost work. */
export interface Recovery {
  at: Date;
  /** A reason for which a sandbox fails, or fallback if a checkpoint could not be restored. */
  reason: OneOf<
    "out_of_memory" | "crashed" | "start_failed" | "start_timeout" | "shut_down" | "key_revoked" | "fallback"
  >;
  cause: string;
  /** What it went back to; absent for its template. */
  snapshot?: string;
  /** The time of that state. What it did afterwards is lost. */
  from: Date;
  /** The processes of that time came back too. */
  memory: boolean;
  /** All that in a sentence. */
  lost: string;
}

/** Traffic that the gateway blocked. */
export interface Refusal {
  at: Date;
  target: string;
  reason: string;
  /** A rule that would have let it pass, if any can. */
  wouldAllow?: string;
}

/** Credentials for a registry, as in Docker's configuration. They are used for one build and are not stored. */
export interface RegistryLogin {
  username?: string;
  password?: string;
  identityToken?: string;
  registryToken?: string;
}

/** A value that a cell returned or displayed, in every format that the value has. */
export interface ResultForms {
  /** It is the value of the cell's last expression. */
  main: boolean;
  text?: string;
  /** The sandbox wrote it, as it did the SVG: show it only in a sandboxed frame. */
  html?: string;
  markdown?: string;
  latex?: string;
  svg?: string;
  png?: Bytes;
  jpeg?: Bytes;
  pdf?: Bytes;
  json?: unknown;
  table?: Table;
  /** The data behind a matplotlib figure: one for each of its axes. */
  charts?: Chart[];
  /** Any other forms, by their media types. */
  extra?: Record<string, unknown>;
}

/** Says how to resume a sandbox. */
export interface ResumeOptions extends CallOptions {
  /** A new lifetime, counted from now; 0 removes it. */
  ttl?: Duration;
  /** Leave out the memory and processes that it was paused with. */
  filesOnly?: boolean;
}

/** Says how to rewind a sandbox. */
export interface RewindOptions extends CallOptions {
  /** Leave out a checkpoint's memory and processes. */
  filesOnly?: boolean;
}

/** What a rewind restored, and what it could not undo. */
export interface RewindResult {
  sandbox: SandboxInfo;
  /** Where it went. */
  snapshot: string;
  /** When that was taken. */
  from: Date;
  /** Its processes came back too. */
  memory: boolean;
  /** The snapshot of what it was before; rewind to that to undo this. */
  undo?: string;
  /** The first 1000 requests and tunnels since then that may have changed the world outside. They are not undone. */
  effects: Effect[];
  totalEffects: number;
  /** The paths of the volumes that it can write. They are left as they were. */
  volumes: string[];
}

/** A rule in a sandbox's network policy. */
export interface Rule {
  action: "allow" | "deny";
  /** For example, `GET,HEAD example.com/api/*`. */
  rule: string;
}

/** A sandbox's resource usage at one time. */
export interface Sample extends Usage {
  at: Date;
}

/** The settings and state of a sandbox. */
export interface SandboxInfo {
  id: string;
  name?: string;
  /** starting, running, pausing, paused or failed. */
  state: SandboxState;
  /** Why it has failed, or if it is paused, why it stopped without being saved. */
  failure?: Failure;
  template: string;
  /** The SHA-256 of the template's file system. */
  image: string;
  isolation: Isolation;
  /**
   * What it last started behind: gvisor, firecracker, firecracker_unjailed, qemu, or qemu_emulated, which is not a
   * security boundary.
   */
  wall?: OneOf<"gvisor" | "firecracker" | "firecracker_unjailed" | "qemu" | "qemu_emulated">;
  cpus: number;
  /** In bytes. */
  memory: number;
  /** In bytes. */
  disk: number;
  processes: number;
  maxBackground: number;
  enforcement: Enforcement;
  labels: Record<string, string>;
  volumes: Mount[];
  /** The coding agent that it was made for. */
  agent?: AgentSettings;
  /** The device that it has on lease. */
  gpu?: string;
  ephemeral: boolean;
  onExpire: "pause" | "delete";
  /** 0 if it never pauses for being idle. In seconds. */
  idle: number;
  /** The ID of its first ancestor, which may be itself. */
  lineage: string;
  /** The sandbox that it was forked from, or whose snapshot it was made from. */
  parent?: string;
  /** The snapshot of how it began. */
  origin?: string;
  /** The snapshot of its newest saved state. */
  head?: string;
  /**
   * It would come back if its host died. A fork is not until its first snapshot is stored, and an ephemeral one
   * never.
   */
  durable: boolean;
  /** Why its automatic snapshots or pauses fail, while they do. */
  unsaved?: string;
  /** The last time that it lost something. */
  recovery?: Recovery;
  /** Rises with every start. */
  epoch: number;
  createdAt: Date;
  /** Null if there is no lifetime. */
  expiresAt: Date | null;
}

/** Describes a stored credential. Its value can never be read back. */
export interface Secret {
  id: string;
  name: string;
  scope: string[];
  header?: string;
  /** Rises each time that it is set. */
  version: number;
  createdAt: Date;
  updatedAt: Date;
}

/** Says where and how a secret is sent. */
export interface SecretOptions extends CallOptions {
  /** Rules that say where it may be sent. A rotation may leave it out. */
  scope?: readonly string[];
  /** Set on every request in scope: a name, or NAME: text with {secret} in it. Empty removes it. */
  header?: string;
}

/** One line, or one set of bars, dots, pie slices or boxes. */
export interface Series {
  /** line, scatter, bar, pie or box. */
  type: "line" | "scatter" | "bar" | "pie" | "box";
  label: string;
  /** Of a bar or a slice, x is its name or place, and y its length or share. */
  points: Point[] | null;
  boxes?: Box[];
  /** It has more than these 10,000 points. */
  truncated?: boolean;
}

/** Describes a server and its host. */
export interface ServerInfo {
  version: string;
  maxSandboxes: number;
  /** Of one sandbox. */
  maxCpus: number;
  /** Of one sandbox. In bytes. */
  maxMemory: number;
  enforcement: Enforcement;
  pools: Pool[] | null;
  defaultIsolation: Isolation;
}

/** A browser's substitute for an API key. */
export interface Session {
  /** Takes the place of an API key, together with the cookie. */
  token: string;
  expiresAt: Date;
}

/** How many sandboxes a shutdown stopped, and how many of them it saved in full. */
export interface ShutdownResult {
  /** How many sandboxes were ended. */
  stopped: number;
  /** How many of those were saved whole. */
  paused: number;
}

/** A single-use URL that signs a browser in to the dashboard. */
export interface SignInLink {
  url: string;
  expiresAt: Date;
}

/** Describes a snapshot. */
export interface SnapshotInfo {
  id: string;
  name?: string;
  /** The sandbox that it was taken of. */
  sandbox: string;
  /** The ID of that sandbox's first ancestor. */
  lineage: string;
  /** The nearest earlier snapshot that it descends from and that is still kept. */
  parent?: string;
  /** requested; or for an automatic one, rolling, pause, fork, rewind, start, turn or move. */
  reason: "requested" | "rolling" | "pause" | "fork" | "rewind" | "start" | "turn" | "move";
  /** It is a checkpoint: it has memory and processes, and not only files. */
  memory: boolean;
  /** False for the moment in which that of a fork is still being stored. */
  durable: boolean;
  template: string;
  /** Of the sandbox that it was taken of. Its files start under any, and its memory under this alone. */
  isolation: Isolation;
  image: string;
  /** How many names differ from the template's. */
  files: number;
  /** How many files kept changing while a rolling snapshot read them. */
  unsettled: number;
  /** Of its files and memory. In bytes. */
  size: number;
  /** What it added to the storage when it was taken. In bytes. */
  added: number;
  createdAt: Date;
}

/** Describes a new snapshot. */
export interface SnapshotOptions extends CallOptions {
  /** Works wherever the snapshot's ID does. */
  name?: string;
  /** Leave out memory and processes. */
  filesOnly?: boolean;
}

/** The snapshot schedule, and the space that snapshots use. */
export interface StorageInfo {
  /** Which automatic snapshots are kept. The first tier is also how often they are taken. Empty if none roll. */
  schedule: Tier[];
  /** The age at which the team's last automatic snapshots go. In seconds. */
  retention: number;
  /** The least time between rolling checkpoints; 0 if there are none. In seconds. */
  checkpointEvery: number;
  /** The most memory and disk that a sandbox may use and still get them. In bytes. */
  checkpointMax: number;
  team: Stored;
  /** Of every team; only an operator sees it. */
  all?: Stored;
}

/** A problem that a storage check found. */
export interface StorageProblem {
  team: string;
  snapshot?: string;
  message: string;
}

/** The result of a storage check. */
export interface StorageReport extends Stored {
  /** Empty if every snapshot can be read whole. */
  problems: StorageProblem[];
  /** Objects that no record knows of. They do no harm, and are never deleted. */
  strays: string[];
}

/** The amount of stored data. */
export interface Stored {
  snapshots: number;
  packs: number;
  /** In bytes. */
  bytes: number;
}

/** The first rows of a data frame, a query result or an array of objects. */
export interface Table {
  columns: Column[];
  /** Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings, and a missing value is null. */
  rows: unknown[][];
  /** Null for a query that has more rows than were read. */
  totalRows: number | null;
  /** It has more than these 1000 rows or 200 columns. */
  truncated: boolean;
}

/** A task in a batch. It needs an `id`, and either a `command` or a `prompt`. */
export interface Task {
  /** Any one line of up to 200 bytes, unique in the batch. */
  id: string;
  /** A script. */
  command?: string;
  /** For the batch's agent. */
  prompt?: string;
  template?: string;
  /** The HTTPS URL of a repository to clone. The task then works in that. */
  git?: string;
  ref?: string;
  env?: Record<string, string | undefined>;
  /** Put in place before it starts. */
  files?: readonly TaskFile[];
  /** Files and folders to collect when it has finished. */
  outputs?: readonly string[];
  /** Of the command or prompt, and again of the check. */
  timeout?: Duration;
  /** A script that scores it: 1 if it succeeds and else 0, unless its last line is like score: 0.5. */
  check?: string;
  /** Files that are written only just before the check, so a coding agent never sees them. */
  checkFiles?: readonly TaskFile[];
}

/** One task's mean score in each of two batches. */
export interface TaskComparison {
  id: string;
  /** Its mean score; null if it has none. */
  before: number | null;
  after: number | null;
  change: "worse" | "better" | "same" | "unpaired";
}

/** A file or directory to put at `path` in a task's sandbox: a `text`, or a copy `from` the batch's volume. */
export interface TaskFile {
  /** Where it goes. A relative one starts where the task works. */
  path: string;
  text?: string;
  /** In place of a text, a file or folder in the batch's volume. */
  from?: string;
}

/** The result of one run of a task. */
export interface TaskResult {
  /** Counts the batch's results from 1, in the order that they came. */
  number: number;
  /** The task's. */
  id: string;
  /** Which of its runs this is, from 1. */
  repeat: number;
  /** passed, failed or timed_out; error if it could not be run; cancelled or skipped if the batch was stopped. */
  status: TaskStatus;
  /** Null unless it passed, failed or timed out, and for a prompt with no check. */
  score: number | null;
  error?: string;
  /** Of its command. */
  exitCode?: number;
  /** Its command's. Of more than 64 KiB, the start and the end. */
  stdout?: string;
  stderr?: string;
  /** Its agent's last message. */
  reply?: string;
  /** Its check's two streams, each cut likewise at 32 KiB. */
  checkOutput?: string;
  /** Some of the command's or the check's output was cut. */
  truncated?: boolean;
  /** The folder of the batch's volume with what was collected, and an agent's transcript. */
  outputs?: string;
  /** The outputs that could not be collected, and why. */
  missing?: string[];
  /** Where it ran, for the audit log. */
  sandbox?: string;
  turn?: string;
  /** More than 1 only after a failure of Paddock's own. */
  attempts: number;
  /** In seconds. */
  duration: number;
  tokens: Tokens;
  cost: number;
}

/** A team owns sandboxes and API keys, and cannot see those of other teams. */
export interface Team {
  id: string;
  name: string;
  createdAt: Date;
  /** All that its sandboxes may reach; null if there is none. */
  ceiling: string[] | null;
  /** The audit log keeps output, file bodies and query strings. */
  auditContent: boolean;
  /** How long its automatic snapshots are kept; 0 if the server's schedule says. In seconds. */
  retention: number;
  /** None of its sandboxes and snapshots can be deleted or expire. */
  legalHold: boolean;
  /** Where its own key is, if it has brought one. */
  key?: string;
  /** Why that key counts as revoked, while it does. */
  keyError?: string;
  /** The only kind of wall behind which its sandboxes start. */
  requireIsolation?: Isolation;
}

/** Changes to a team. An omitted field keeps its value. */
export interface TeamChange extends CallOptions {
  /** Replaces the ceiling. An empty list allows nothing, and null lifts it. Needs an operator. */
  ceiling?: readonly string[] | null;
  auditContent?: boolean;
  /** 0 goes back to the server's schedule. */
  retention?: Duration;
  /** Lifting it takes an operator. */
  legalHold?: boolean;
  /**
   * The path of an age identity on the server, or the URL of a key in a KMS; empty goes back to the server's key.
   * It takes an operator.
   */
  key?: string;
  /** Seal the team's data keys anew, as giving a key does too. No data is rewritten. */
  rotateKey?: boolean;
  /** microvm; or empty to require none, which takes an operator. */
  requireIsolation?: Isolation;
}

/** One version of a template, which is what a sandbox starts from. */
export interface Template {
  name: string;
  tags: string[];
  /** Of its files and settings together. NAME@DIGEST always means this version. */
  digest?: string;
  builtIn: boolean;
  description: string;
  /** A missing template is built on first use. */
  state: "missing" | "building" | "ready";
  /** Present while a built-in template is being built. */
  progress?: Progress;
  /** The SHA-256 of its file system. */
  image?: string;
  user: string;
  cwd?: string;
  start?: string;
  ready?: string;
  cpus: number;
  /** In bytes. */
  memory: number;
  /** In bytes. */
  disk: number;
  createdAt?: Date;
}

/** Settings that override what a template inherits from its source. */
export interface TemplateSettings {
  description?: string;
  user?: string;
  cwd?: string;
  env?: Record<string, string | undefined>;
  /** A script that is already running in every new sandbox. It starts with no network. */
  start?: string;
  /** A script that is repeated until it succeeds, before any sandbox is handed out. */
  ready?: string;
  /** Start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK. */
  useCmd?: boolean;
  /** For some languages, a cell that their kernels have already run. */
  warm?: Record<string, string>;
  /** The sizes are the defaults of its sandboxes. */
  cpus?: number;
  memory?: Size;
  disk?: Size;
  processes?: number;
}

/** The size of a terminal, in characters. The default is 80 columns by 24 rows. */
export interface TerminalSize {
  cols?: number;
  rows?: number;
}

/** A tier of the snapshot schedule. It keeps one snapshot `every` so many seconds, `for` so many seconds. */
export interface Tier {
  /** In seconds. */
  every: number;
  /** In seconds. */
  for: number;
}

/** The number of tokens that models read and wrote. */
export interface Tokens {
  /** With those that were cached. */
  input: number;
  /** The part of the input that the provider read from its cache. */
  cached: number;
  /** With reasoning. */
  output: number;
}

/** A tool that a model can call in a sandbox. */
export interface Tool {
  name: string;
  description: string;
  /** A JSON Schema of its arguments. */
  inputSchema: InputSchema;
  /** It changes nothing. */
  readOnly: boolean;
  /** It may overwrite or remove something in the sandbox. */
  destructive: boolean;
  /** It may reach the hosts that the sandbox's rules allow. */
  openWorld: boolean;
}

/** The result of a tool call, to be passed to the model. */
export interface ToolResult {
  content: ToolContent[];
  /** The call or its code failed, and the text says why. */
  isError: boolean;
  /** The sandboxes that it made. */
  forks?: string[];
}

/** A coding agent's call to a tool. */
export interface ToolUse {
  id: string;
  title: string;
  /** read, edit, delete, move, search, execute, think, fetch or other. */
  kind: OneOf<"read" | "edit" | "delete" | "move" | "search" | "execute" | "think" | "fetch" | "other">;
  /** pending, in_progress, completed or failed. */
  status: OneOf<"pending" | "in_progress" | "completed" | "failed">;
  /** Its arguments, in the events that give them, if they are within 64 KiB. */
  input?: unknown;
  /** The first 64 KiB of its result, in the events that give that. */
  output?: string;
}

/** The state of a turn: one prompt, and everything that the coding agent does in response. */
export interface TurnInfo {
  id: string;
  sandbox: string;
  session: string;
  /** Counts the session's turns, in the sandbox and its kin. */
  number: number;
  /** The ID that its caller gave it. */
  name?: string;
  /** The turn that it went on from, which after a rewind is not the one before. */
  previous?: string;
  harness: string;
  model?: string;
  /** Its start. The first event has all of it. */
  prompt: string;
  /** queued, running, or waiting for a person; then completed, failed, cancelled, timed_out or lost. */
  state: TurnState;
  /** As the agent gave it: end_turn, max_tokens, max_turn_requests, refusal or cancelled. */
  stopReason?: OneOf<"end_turn" | "max_tokens" | "max_turn_requests" | "refusal" | "cancelled">;
  /** Why it did not complete. */
  error?: string;
  /** The agent's last message, up to 64 KiB. */
  reply: string;
  /** The requests that wait for an answer. */
  pending: Permission[];
  /** The first 1000 files that it changed, but for the harness's own, caches and those within .git. */
  files: ChangedFile[];
  moreFiles?: boolean;
  /** What the gateway counted in the sandbox while it ran. */
  tokens: Tokens;
  /** Of all that the sandbox used while it ran, at the operator's prices. */
  cost: number;
  /** The snapshot of the files that it began with; absent for the template's. */
  before?: string;
  /** The snapshot of the machine and the conversation at its end. */
  checkpoint?: string;
  /** Why it has no checkpoint or list of files, where it should. */
  unsaved?: string;
  /** The number of its newest event. */
  events: number;
  traceId: string;
  createdAt: Date;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** Changes to a sandbox. An omitted field keeps its value. */
export interface UpdateOptions extends CallOptions {
  /** An empty name removes it. */
  name?: string;
  /** Merged in; null removes a label. */
  labels?: Record<string, string | null>;
  /** A new lifetime, counted from now; 0 removes it. */
  ttl?: Duration;
  /** How long it may be idle; 0 is for ever. */
  idle?: Duration;
}

/** The resources that a sandbox is using now. */
export interface Usage {
  /** CPUs in use over the last moments; 1 is one whole CPU. */
  cpus: number;
  /** In seconds. */
  cpuTime: number;
  /** In bytes. */
  memory: number;
  /** In bytes. */
  disk: number;
  processes: number;
}

/** Metered usage, with its cost at the operator's prices. */
export interface UsageReport {
  items: Metered[];
  total: Metered;
  /** The operator's, as they were set. */
  prices: string[];
}

/** Says what to check the audit log against. */
export interface VerifyOptions extends TeamOption {
  /** An earlier one, which the log must still contain. */
  checkpoint?: string | undefined;
}

/** A directory tree that outlives sandboxes. */
export interface Volume {
  id: string;
  /** A fork's branch has none. */
  name?: string;
  /** In bytes. */
  size: number;
  /** By the files that the storage has, without their holes. In bytes. */
  used: number;
  files: number;
  /** When its last change reached the storage. */
  storedAt: Date;
  /** Why its changes do not reach the storage, while they do not. */
  unsaved?: string;
  /** The volume that it began as a copy of. */
  parent?: string;
  /** The fork that it was made for, and is deleted with. */
  branchOf?: string;
  /** Those that have it, paused ones included. */
  sandboxes: string[];
  createdAt: Date;
}

/** Describes a new volume. */
export interface VolumeOptions extends CallOptions {
  /** The limit of its files together; the default is 10 GiB. */
  size?: Size;
  /** A volume to begin as a copy of. It gives the size too. */
  from?: string;
}

/** Describes a watch. */
export interface WatchInfo {
  id: string;
  path: string;
  recursive: boolean;
}

/** A URL that receives audit events. */
export interface Webhook {
  id: string;
  url: string;
  /** Types of audit event, such as net.refusal or sandbox.*. */
  events: string[];
  /** The secret to pass to `verifyWebhook`. It is returned only when the webhook is created. */
  secret?: string;
  /** The sequence of the last event that was sent, or that came before the webhook. */
  delivered: number;
  /** The tries since the last success. */
  failures: number;
  lastError?: string;
  createdAt: Date;
}
