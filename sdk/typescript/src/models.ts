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

/**
 * passed, failed or timed_out if the task ran; error if it could not be run; cancelled or skipped if the batch
 * was stopped.
 */
export type TaskStatus = "passed" | "failed" | "timed_out" | "error" | "cancelled" | "skipped";

/**
 * queued, running or waiting (for a person) while the turn is active; then completed, failed, cancelled,
 * timed_out or lost.
 */
export type TurnState = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled" | "timed_out" | "lost";

/** Selects and configures a coding agent. */
export interface AgentSettings {
  /** A name from `client.harnesses()`, or `acp:COMMAND` for any program that speaks ACP. */
  harness?: string;
  /**
   * The model, as the harness names it. Write PROVIDER/MODEL if the harness has several providers. By default the
   * harness chooses.
   */
  model?: string;
  /** The URL of the model's API, if it is not the provider's usual one. */
  baseUrl?: string;
  /** MCP servers whose tools the coding agent may use. */
  mcpServers?: readonly McpServer[];
}

/** Says which permission request to answer, and for how long. */
export interface AnswerOptions extends CallOptions {
  /** The ID of the request to answer. The default is the oldest pending request. */
  request?: string;
  /** Asks the coding agent to remember the answer, if it offers to. */
  always?: boolean;
}

/** A signed commitment to the present contents of a team's audit log. */
export interface AuditCheckpoint {
  /** The signed statement. Store it somewhere else, and use it to verify later exports. */
  checkpoint: string;
  /** How many events the checkpoint covers. */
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
  /** The length of each time interval. In seconds. */
  step: number;
  /** The counts, oldest first. Intervals without events are left out. */
  items: AuditCount[];
}

/** An entry in the audit log. */
export interface AuditEvent {
  /** The version of the event format. */
  v: number;
  /** The event's position in its team's log, counted from 1 in order of arrival. */
  sequence: number;
  time: Date;
  team: string;
  /** For example, `net.request`. */
  type: string;
  /** Who caused the event: the ID of an API key, or one of the words sandbox, server and visitor. */
  actor: string;
  /** The network address that the request came from. */
  address?: string;
  sandbox?: string;
  /** The command, path, URL or name that the event is about. */
  target?: string;
  /** The result: ok, failed, allowed or denied. */
  outcome?: "ok" | "failed" | "allowed" | "denied";
  /** The rule that decided the outcome. */
  rule?: string;
  /** As stored in the log, so the keys are in snake_case. */
  details?: Record<string, unknown>;
  traceId?: string;
  spanId?: string;
  parentId?: string;
  /** Command output, file contents or query strings. Present only if the team's audit log records content. */
  content?: Record<string, string>;
  contentSalt?: string;
  contentHash?: string;
}

/** The result of the server's check of its own audit log. */
export interface AuditVerdict {
  verified: boolean;
  /** Why the verification failed. */
  error?: string;
  /** How many events were read. */
  events: number;
  /** A signed checkpoint of the log that was verified. */
  checkpoint?: string;
  /** The server's public key. */
  key: string;
}

/** An axis of a chart. */
export interface Axis {
  label: string;
  /** The axis scale, such as linear, log, datetime or category. */
  scale: OneOf<"linear" | "log" | "datetime" | "category">;
  ticks: number[] | null;
  tickLabels: string[] | null;
}

/** The state and totals of a batch. */
export interface BatchInfo {
  id: string;
  name?: string;
  /** running while the batch is active; then completed, cancelled or over_budget. */
  state: "running" | "completed" | "cancelled" | "over_budget";
  tasks: number;
  repeat: number;
  concurrency: number;
  /** How many results the batch will have when it ends, even if it is stopped early. */
  total: number;
  /** How many results the batch has so far. */
  done: number;
  running: number;
  /** How many results have each status. */
  counts: Partial<Record<TaskStatus, number>>;
  /** The mean score of the results that have a score. */
  score: number | null;
  tokens: Tokens;
  /** The total cost of the results so far. */
  cost: number;
  budget?: number;
  maxTokens?: number;
  /** What the batch is waiting for, if it cannot start more tasks. */
  waiting?: string;
  volume?: string;
  createdAt: Date;
  endedAt: Date | null;
}

/** The settings of a batch. */
export interface BatchOptions extends CallOptions {
  /** A name that works wherever the batch's ID does. If several batches share a name, it refers to the newest. */
  name?: string;
  /** The settings of each task's sandbox and coding agent. A task's own settings override them. */
  sandbox?: Omit<CreateOptions, "signal">;
  /** How many tasks run at once. The default is 4. */
  concurrency?: number;
  /** How many times each task runs. The default is 1. */
  repeat?: number;
  /** The time limit for tasks that do not set their own. The default is one hour. */
  timeout?: Duration;
  /** The cost at which the batch stops. */
  budget?: number;
  /** The number of model tokens, input and output together, at which the batch stops. */
  maxTokens?: number;
  /**
   * The volume that holds the tasks' input files and receives their outputs. By default a new volume is created if
   * one is needed.
   */
  volume?: string;
  /** Whether deleting the batch also deletes its volume. */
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
  /** The most connections that can be open at once. */
  maxConnections?: number;
  /** The most distinct host names that the sandbox can ever look up. */
  maxNames?: number;
  /** The most bytes per second, counting both directions. */
  maxBandwidth?: Size;
}

/** The state of a template build. */
export interface Build {
  /** The build's ID. The audit log records the build's network traffic under this ID, in place of a sandbox's. */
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
  /** The template's name, as NAME or NAME:TAG. An archive that Paddock exported already has a name. */
  name?: string;
  /** Additional tags for the new version. */
  tags?: readonly string[];
  /** The Dockerfile's text. The default is the `Dockerfile` of a context that is a directory or files in memory. */
  dockerfile?: string;
  /** The files that the build copies from. In a directory, what `.dockerignore` names is left out. */
  context?: BuildSource;
  /** More contexts, keyed by the names that `COPY --from` uses. */
  contexts?: Record<string, BuildSource>;
  /** The Dockerfile stage to build. The default is the last stage. */
  target?: string;
  /** Values for the Dockerfile's ARG instructions. */
  args?: Record<string, string>;
  /** A template to build from, or else an image in a registry. */
  image?: string;
  /** An OCI layout, or the output of `docker save` or `templates.export`. */
  archive?: BuildSource;
  /** A sandbox whose files become the template's. */
  sandbox?: string;
  /**
   * The text of a devcontainer.json, whose features, variables, users and commands are applied to the result of the
   * Dockerfile. The project is the context named paddock-workspace, and a local feature is the context that has its
   * ID as its name.
   */
  devcontainer?: string;
  /** Network rules for the build steps, in addition to the package registry presets. */
  allow?: readonly string[];
  deny?: readonly string[];
  /** Secrets to grant to the build steps, each written as NAME or VARIABLE=NAME. */
  secrets?: readonly string[];
  /** Leaves out the package registry presets. */
  offline?: boolean;
  noCache?: boolean;
  /** The memory limit of the build steps. The default is 4 GiB. */
  buildMemory?: Size;
  /** Credentials for image registries, keyed by host. */
  registries?: Record<string, RegistryLogin>;
}

/** The upper bound on what the sandboxes of a key or a team may be allowed to reach. */
export interface Ceiling {
  /** The ID of the API key or team that has the ceiling. */
  of: string;
  rules: string[];
}

/** The reason that a cell failed. */
export interface CellError {
  /**
   * The error's name in the cell's language, or one of Timeout, Interrupted, KernelDied, KernelUnavailable and
   * ExitStatus.
   */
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
  /** The cell's position among the cells that its kernel has run. */
  count: number;
  /** Why the cell failed, or null if it has not. */
  error: CellError | null;
  /** The exit code of a bash cell's last command. */
  exitCode?: number;
  timedOut: boolean;
  /** Whether output was dropped because the cell printed more than 8 MiB or produced more than 24 MiB of results. */
  truncated: boolean;
  /** Whether the context lost its variables just before this cell or while it ran. */
  restarted: boolean;
  /** An explanation of anything that the error does not cover. */
  notice?: string;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** Says how to run a cell. */
export interface CellOptions extends CallOptions {
  /**
   * python, javascript, typescript, sql, bash, or the name of an installed Jupyter kernel. The default is the
   * context's language, or else python.
   */
  language?: Language;
  /**
   * The ID or name of the context to run in. A new name creates a context. The default is the context named after
   * the language.
   */
  context?: string;
  /** Environment variables for this cell only. */
  env?: Record<string, string | undefined>;
  /** How long the cell may run before it is interrupted. By default there is no limit. */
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
  /** A unified diff, if diffs were requested. */
  diff?: string;
  /** Whether the diff was left out because one version is not UTF-8 text or exceeds 1 MiB. */
  binary?: boolean;
}

/** A file that a turn changed. */
export interface ChangedFile {
  path: string;
  type: "added" | "changed" | "removed";
}

/** The data that was plotted on one pair of axes. */
export interface Chart {
  /** The type of the chart's series, mixed if they differ, or unknown if none could be read. */
  type: "line" | "scatter" | "bar" | "pie" | "box" | "mixed" | "unknown";
  title: string;
  x: Axis;
  y: Axis;
  series: Series[];
}

/** The packs that a garbage collection deleted and rewrote, and the bytes that it freed. */
export interface Collected {
  /** How many packs were deleted. */
  deleted: number;
  /** How many packs were rewritten because only part of them was still needed. */
  rewritten: number;
  /** In bytes. */
  freed: number;
}

/** A column of a table. */
export interface Column {
  name: string;
  /** The column's type, as the cell's language names it. */
  type: string;
}

/** The state of a command, including how it ended. */
export interface CommandInfo {
  id: string;
  /** running or ended. */
  state: "running" | "ended";
  pid: number;
  /** The program and its arguments, shortened to 2 KiB. */
  argv?: string[];
  /** The script, shortened to 2 KiB. */
  script?: string;
  user: string;
  cwd: string;
  background: boolean;
  terminal: boolean;
  startedAt: Date;
  endedAt: Date | null;
  /**
   * The exit code, or null while the command runs. As in a shell, 124 means a timeout, 127 a missing program, and
   * 128+N signal N.
   */
  exitCode: number | null;
  /** The signal that ended the command. */
  signal?: string;
  timedOut: boolean;
  /** Whether one of the command's processes was killed for lack of memory. */
  outOfMemory: boolean;
  /** An explanation of why the command ended, if its output does not show that. */
  notice?: string;
  /** How many bytes the command has written to stdout in total. */
  stdoutBytes: number;
  /** How many bytes the command has written to stderr in total. */
  stderrBytes: number;
  /** The offset of the oldest byte of stdout that is still available. */
  stdoutStart: number;
  /** The offset of the oldest byte of stderr that is still available. */
  stderrStart: number;
  /** The offset of the next write to stdin. */
  stdinBytes: number;
}

/** A task-by-task comparison of two batches. */
export interface Comparison {
  before: BatchInfo;
  after: BatchInfo;
  /** The comparison of each task. Tasks that got worse come first. */
  tasks: TaskComparison[];
  better: number;
  worse: number;
  same: number;
  /** How many tasks lack a score in one batch or in both. */
  unpaired: number;
}

/** Describes a context: an interpreter that keeps its state between cells. */
export interface ContextInfo {
  id: string;
  name?: string;
  language: Language;
  /** idle, busy or stopped. A context whose kernel has died is stopped until its next cell. */
  state: "idle" | "busy" | "stopped";
  user: string;
  /** The directory in which the context's kernel starts. */
  cwd: string;
  pid?: number;
  /** How many cells the current kernel has run. */
  cells: number;
  createdAt: Date;
}

/** Describes a new context. */
export interface ContextOptions extends CallOptions {
  /** A name that works wherever the context's ID does. If a context already has the name, that context is returned. */
  name?: string;
  /** python (the default), javascript, typescript, sql, bash, or the name of an installed Jupyter kernel. */
  language?: Language;
  user?: string;
  cwd?: string;
  /** Environment variables that are added to the sandbox's, and override them. */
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
   * A name that works wherever the sandbox's ID does. If a sandbox already has the name, that sandbox is returned,
   * unless its settings differ, in which case the request fails with conflict.
   */
  name?: string;
  /** The template to start from. The default is base. */
  template?: OneOf<"base" | "code" | "browser">;
  /**
   * A snapshot to start from. It provides the template, resources and environment variables, but no network rules
   * or secrets.
   */
  from?: string;
  /** Restores only the snapshot's files, without its memory and processes. */
  filesOnly?: boolean;
  /**
   * gvisor or microvm. The default is what the team or API key requires, or else the snapshot's isolation, or else
   * the server's default.
   */
  isolation?: Isolation;
  /** The number of CPUs, which may be fractional. The default is the template's. */
  cpus?: number;
  /** The memory limit. The default is the template's. */
  memory?: Size;
  /** The disk space limit. The default is the template's. */
  disk?: Size;
  /** The most processes and threads that can exist at once. The default is the template's. */
  processes?: number;
  /** The most background commands that can run at once. The default is 32. */
  maxBackground?: number;
  /** The sandbox's lifetime. By default it is unlimited. */
  ttl?: Duration;
  /** How long the sandbox may be idle before it pauses. The default is 10 minutes, and 0 means no limit. */
  idle?: Duration;
  /** What happens when the lifetime ends: pause (the default) or delete. */
  onExpire?: "pause" | "delete";
  /** Takes no periodic snapshots, and deletes the sandbox instead of pausing it. */
  ephemeral?: boolean;
  /** Environment variables for every command. */
  env?: Record<string, string | undefined>;
  labels?: Record<string, string>;
  /** Volumes to mount. */
  volumes?: readonly Mount[];
  /**
   * Network rules that allow traffic, such as pypi or GET example.com/api/*. A sandbox without rules or secrets has
   * no network access.
   */
  allow?: readonly string[];
  /** Network rules that deny traffic. They take priority over the allow rules. */
  deny?: readonly string[];
  /**
   * Secrets to grant, each written as NAME or VARIABLE=NAME. The environment variable gets a placeholder, and
   * traffic in the secret's scope is allowed.
   */
  secrets?: readonly string[];
  /** The HTTPS URL of a repository to clone into the home directory. The sandbox is allowed to fetch from it. */
  git?: string;
  /** The branch, tag or commit to check out. */
  ref?: string;
}

/** A request or tunnel from a sandbox that may have changed something outside the sandbox. */
export interface Effect {
  /** The sequence number of the effect's event in the audit log. */
  sequence: number;
  time: Date;
  /** The method and URL of a request, or the address of a tunnel. */
  target: string;
  /** The HTTP status of the response, if there was a response. */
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
  /**
   * The kind of change. A move is reported as a rename with the old name and a create with the new name. After an
   * overflow, list the directory again.
   */
  type: "create" | "write" | "remove" | "rename" | "chmod" | "overflow";
  path: string;
  /** The exact bytes of the path. It is absent if the path is valid UTF-8. */
  rawPath?: Bytes;
}

/** Says where forks start from, and how they differ from their parent. */
export interface ForkOptions extends CallOptions {
  /** The lifetime of the copies. 0 means unlimited. By default they expire when their parent does. */
  ttl?: Duration;
  /** Labels that are added to the parent's, and override them. */
  labels?: Record<string, string>;
  /** A name for the copy. Several copies are named NAME-1, NAME-2 and so on. */
  name?: string;
  /** Names even a single copy NAME-1. */
  numbered?: boolean;
  /** Forks from this snapshot instead of the present state. Give the snapshot, its ID or its name. */
  snapshot?: string | { id: string };
  /**
   * A turn to fork from, given as an ID, a number or last. The copies start from the end of the turn, with its
   * conversation.
   */
  turn?: TurnRef;
  /** The session that the turn belongs to. */
  session?: string;
}

/** The state of a GPU lease: one command's use of a GPU. */
export interface GpuLeaseInfo {
  id: string;
  sandbox: string;
  /** The ID of the sandbox in which the command runs. */
  sibling?: string;
  /**
   * queued or running while the lease is active; then completed (whatever the exit code), timed_out, capped,
   * cancelled or failed.
   */
  state: "queued" | "running" | "completed" | "timed_out" | "capped" | "cancelled" | "failed";
  /** The GPU's number on its host, or stand-in-N if the server simulates its GPUs. */
  device?: string;
  /** The beginning of the command. */
  command: string;
  exitCode: number | null;
  error?: string;
  /** The outputs that could not be copied back, each with the reason. */
  missing: string[];
  /**
   * Whether the sibling sandbox was paused instead of deleted, because it holds outputs that could not be copied
   * back.
   */
  kept?: boolean;
  /** In seconds. */
  maxTime: number;
  maxSpend?: number;
  gpuSeconds: number;
  cost: number;
  /** The number of the latest piece of output. */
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
  /** Files and directories to copy back to the sandbox afterwards. Relative paths start from the working directory. */
  outputs?: readonly string[];
  /** The memory of the sibling sandbox that runs the command. The default is the same as the original sandbox. */
  memory?: Size;
  cpus?: number;
  /** How long the command may run. The default is one hour. */
  maxTime?: Duration;
  /** The cost at which the command is stopped. */
  maxSpend?: number;
}

/** A secret that a sandbox may use. */
export interface Grant {
  name: string;
  /** The environment variable that holds the placeholder. */
  variable: string;
  /** The dummy value that the sandbox sees instead of the secret. It is useless outside the sandbox. */
  placeholder: string;
  scope: string[];
}

/** An entry in the catalog of coding agents. */
export interface Harness {
  name: string;
  title: string;
  /**
   * The packages that are installed, with their versions. If the list is empty, the template must already contain
   * the program.
   */
  packages: string[];
  command: string;
  /** Whether this harness is used when none is named. */
  default: boolean;
  /** Whether Paddock's own tests run this harness. */
  tested: boolean;
  /** A known obstacle to using the harness, or to keeping its API key outside the sandbox. */
  limit?: string;
  providers: Provider[];
}

/** A summary of the traffic to one host, both allowed and refused. */
export interface HostTraffic {
  /**
   * The host's name or address. It is empty for the entry that combines the hosts beyond the first 1000 and the
   * refusals that were only counted.
   */
  host: string;
  /** How many requests and tunnels were allowed. */
  allowed: number;
  refused: number;
  /** In bytes. */
  sent: number;
  /** In bytes. */
  received: number;
  /** The names of the secrets that were sent to the host. */
  secrets: string[];
  lastAt: Date;
  /** The most recent refusal. */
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
  /** The credential itself. It is returned only when the key is created. */
  secret?: string;
  /** The first characters of the secret, for recognizing the key. */
  hint: string;
  scopes: Scope[];
  /** The network ceilings of this key and of the keys that it descends from. */
  ceilings: Ceiling[];
  createdAt: Date;
  expiresAt: Date | null;
  revokedAt: Date | null;
  /** The only isolation of the sandboxes that the key may create or use. */
  requireIsolation?: Isolation;
}

/** Describes a new API key. */
export interface KeyOptions extends TeamOption {
  name?: string;
  /** Any of read, exec, manage, admin and operator. The default is read, exec and manage. */
  scopes?: readonly Scope[];
  /** How long the key is valid. By default it never expires. */
  ttl?: Duration;
  /**
   * The most network access that the key's sandboxes can be given, as a list of rules. An empty list allows
   * nothing.
   */
  ceiling?: readonly string[];
  /** Set to microvm to restrict the key, and any key that it creates, to microVM sandboxes. */
  requireIsolation?: Isolation;
}

/** An MCP server for a coding agent to use. Give its `url`, or a `command` that starts it in the sandbox. */
export interface McpServer {
  name: string;
  /** The URL of an MCP server that uses HTTP. */
  url?: string;
  /** A shell command that starts an MCP server in the sandbox. */
  command?: string;
}

/** The usage samples of one sandbox since it last started. */
export interface Measurements {
  /** The sandbox's ID. */
  sandbox: string;
  /** The samples, oldest first. The last sample is the current usage. */
  samples: Sample[];
}

/** The usage of one group. Only the fields that the report is grouped by identify the group. */
export interface Metered {
  team?: string;
  teamName?: string;
  /** The ID of the API key that created the sandbox. */
  key?: string;
  keyName?: string;
  /**
   * The sandbox's ID. Storage is attributed to the first sandbox of a lineage or to a volume. The storage of
   * templates has no sandbox.
   */
  sandbox?: string;
  /** The sandbox's name, unless the sandbox has been deleted. */
  sandboxName?: string;
  model?: string;
  /** The start of the hour or day, in UTC. */
  start?: Date;
  /** How long the sandboxes ran, in seconds. */
  seconds: number;
  /** The running time multiplied by the number of CPUs allocated. */
  cpuSeconds: number;
  /** The running time multiplied by the GiB of memory allocated. */
  memoryGibSeconds: number;
  storageGibSeconds: number;
  gpuSeconds: number;
  /** How many bytes the gateway carried, in both directions. */
  egressBytes: number;
  tokens: Tokens;
  /** The cost, at the prices that the operator had set at the time. */
  cost: number;
}

/** Attaches a volume to a path in a sandbox. */
export interface Mount {
  /** The volume's ID or name. */
  volume: string;
  path: string;
  /** Mounts the volume read-only. A volume can be read-only in many sandboxes, or writable in one. */
  readOnly?: boolean;
}

/** Changes to a sandbox's network. They apply atomically, in the order of these fields. */
export interface NetworkChange extends CallOptions, Budget {
  /** Replaces all the rules. */
  rules?: readonly Rule[];
  /** Rules to remove. */
  remove?: readonly string[];
  /** Allow rules to insert before the existing rules. */
  allow?: readonly string[];
  /** Deny rules to insert before all other rules, including the new allow rules. */
  deny?: readonly string[];
  /** The names of secrets to revoke. */
  revoke?: readonly string[];
  /** Secrets to grant, each written as NAME or VARIABLE=NAME. */
  grant?: readonly string[];
}

/** What a sandbox is allowed to reach. */
export interface NetworkInfo extends Budget {
  /**
   * The network rules. The first matching rule decides. Traffic that matches none is allowed if it is in a secret's
   * scope, and denied otherwise.
   */
  rules: Rule[];
  secrets: Grant[];
  /** The network ceilings. Traffic must also be allowed by every ceiling. */
  ceilings: Ceiling[];
  /** The rules that each preset expands to on this server. */
  presets: Record<string, string[]>;
  /** The most bytes per second, counting both directions. In bytes. */
  maxBandwidth?: number;
}

/** A coding agent's request to use a tool. */
export interface Permission {
  id: string;
  tool: ToolUse;
  /** allowed, denied or cancelled. Absent while the request is pending. */
  answer?: "allowed" | "denied" | "cancelled";
  /** Who answered: the ID of an API key, or the word policy. */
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
  /** How many sandboxes are waiting to be claimed. */
  ready: number;
  /** How many sandboxes the server tries to have ready. */
  size: number;
}

/** A port of a sandbox that has been given a URL. */
export interface Port {
  port: number;
  /** The port's URL. It includes the token, so it needs no other credential. */
  url: string;
  /** The access token, which can also be sent in the Paddock-Token header. */
  token?: string;
  /** Whether anyone who can reach the server may use the port without a token. */
  public: boolean;
}

/** Says who may use a port's URL. */
export interface PortOptions extends CallOptions {
  /**
   * Whether the port can be used without a token. By default a new port is private, and an open port keeps its
   * setting.
   */
  public?: boolean;
}

/** An error as the server reports it (RFC 9457). */
export interface Problem {
  /** The HTTP status code. */
  status: number;
  title: string;
  /** A stable identifier of the kind of error, for programs to check. For example, `sandbox_not_found`. */
  code: string;
  /** What went wrong. */
  detail: string;
  /** What to do about the error. */
  hint?: string;
}

/** A process in a sandbox. */
export interface ProcessInfo {
  pid: number;
  /** The PID of the parent process. */
  parent: number;
  user: string;
  argv: string[] | null;
  /** In bytes. */
  memory: number;
  /** The ID of the command that the process descends from. */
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
  /** The session to continue or start. The default is main. */
  session?: string;
  /** Your own ID for the turn. Repeating a prompt with the same ID returns the same turn and does not run it again. */
  turn?: string;
  /**
   * The working directory of a new session. The default is the sandbox's repository, or else its default working
   * directory.
   */
  cwd?: string;
  /** How long the turn may run, not counting pauses. The default is one day. */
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
  /**
   * The name of the secret that holds the provider's API key. The environment variable of the same name gets the
   * placeholder.
   */
  secret: string;
  url: string;
}

/** Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit. */
export interface Quota {
  /** The number of sandboxes running at once. */
  sandboxes?: number;
  /** The total CPUs of the running sandboxes. */
  cpus?: number;
  /** The total memory of the running sandboxes. In bytes. */
  memory?: number;
  /** The cost within one period. When it reaches the quota, running sandboxes pause and no others start. */
  spend?: number;
  /** The period over which cost is counted: day or month (in UTC), or total. The default is month. */
  period?: "day" | "month" | "total";
}

/** Limits the running sandboxes of a team or a key, and its spend in a period. Zero or absent means no limit. */
export interface QuotaOptions extends CallOptions {
  /** The number of sandboxes running at once. */
  sandboxes?: number;
  /** The total CPUs of the running sandboxes. */
  cpus?: number;
  /** The total memory of the running sandboxes. */
  memory?: Size;
  /** The cost within one period. When it reaches the quota, running sandboxes pause and no others start. */
  spend?: number;
  /** The period over which cost is counted: day or month (in UTC), or total. The default is month. */
  period?: "day" | "month" | "total";
}

/** A quota, and how much of it is in use. */
export interface QuotaStatus {
  /** The ID of the team or API key that the quota applies to. */
  owner: string;
  quota: Quota;
  /** The amounts in use. An amount of 0 is omitted. */
  used: Quota;
  /** Whether spending has reached the quota. */
  capped: boolean;
}

/** An occasion on which a sandbox restarted from an older state and lost work. */
export interface Recovery {
  at: Date;
  /** The reason for the sandbox's failure, or fallback if a checkpoint could not be restored. */
  reason: OneOf<
    "out_of_memory" | "crashed" | "start_failed" | "start_timeout" | "shut_down" | "key_revoked" | "fallback"
  >;
  cause: string;
  /** The snapshot that was restored. Absent if the sandbox restarted from its template. */
  snapshot?: string;
  /** When the restored state was saved. Everything that the sandbox did afterwards was lost. */
  from: Date;
  /** Whether memory and processes were restored as well as files. */
  memory: boolean;
  /** A sentence that describes what was lost. */
  lost: string;
}

/** Traffic that the gateway blocked. */
export interface Refusal {
  at: Date;
  target: string;
  reason: string;
  /** A rule that would have allowed the traffic, if there is one. */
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
  /** Whether this result is the value of the cell's last expression. */
  main: boolean;
  text?: string;
  /** The result as HTML. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame. */
  html?: string;
  markdown?: string;
  latex?: string;
  /** The result as SVG. It comes from the sandbox and is untrusted, so display it only in a sandboxed frame. */
  svg?: string;
  png?: Bytes;
  jpeg?: Bytes;
  pdf?: Bytes;
  json?: unknown;
  table?: Table;
  /** The data behind a matplotlib figure, with one chart for each pair of axes. */
  charts?: Chart[];
  /** Any other formats, keyed by media type. */
  extra?: Record<string, unknown>;
}

/** Says how to resume a sandbox. */
export interface ResumeOptions extends CallOptions {
  /** A new lifetime, counted from now. 0 makes it unlimited. */
  ttl?: Duration;
  /** Restores only the files, without the memory and processes that the sandbox was paused with. */
  filesOnly?: boolean;
}

/** Says how to rewind a sandbox. */
export interface RewindOptions extends CallOptions {
  /** Restores only the files of a checkpoint, without its memory and processes. */
  filesOnly?: boolean;
}

/** What a rewind would restore, and which processes it would end. */
export interface RewindPreview {
  /** The snapshot that would be restored. */
  snapshot: string;
  /** When that snapshot was taken. */
  from: Date;
  /** Whether memory and processes would be restored as well as files. */
  memory: boolean;
  /** Whether the rewind would end any process. For a paused sandbox, it says whether the rewind may do so. */
  endsProcesses: boolean;
  /**
   * The processes that would end: all of them without memory, and otherwise those of the commands that started
   * after the snapshot. A paused sandbox's are not listed.
   */
  processes: ProcessInfo[];
}

/** What a rewind restored, and what it could not undo. */
export interface RewindResult {
  sandbox: SandboxInfo;
  /** The snapshot that was restored. */
  snapshot: string;
  /** When the restored snapshot was taken. */
  from: Date;
  /** Whether memory and processes were restored as well as files. */
  memory: boolean;
  /** A snapshot of the state just before the rewind. Rewind to it to undo this rewind. */
  undo?: string;
  /**
   * The first 1000 requests and tunnels since the snapshot that may have changed something outside the sandbox. The
   * rewind did not undo them.
   */
  effects: Effect[];
  totalEffects: number;
  /** The paths of the sandbox's writable volumes. The rewind did not change them. */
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
  /** Why the sandbox failed. For a paused sandbox, why it stopped without being saved. */
  failure?: Failure;
  template: string;
  /** The SHA-256 of the template's root file system. */
  image: string;
  isolation: Isolation;
  /**
   * The isolation backend that last ran the sandbox: gvisor, firecracker, firecracker_unjailed, qemu or
   * qemu_emulated. qemu_emulated is not a security boundary.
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
  /** The coding agent that the sandbox was created for. */
  agent?: AgentSettings;
  /** The GPU that the sandbox has leased. */
  gpu?: string;
  ephemeral: boolean;
  onExpire: "pause" | "delete";
  /** How long the sandbox may be idle before it pauses. 0 means no limit. In seconds. */
  idle: number;
  /** The ID of the sandbox's first ancestor, or its own ID if it has no parent. */
  lineage: string;
  /** The sandbox that this sandbox was forked from, or whose snapshot it was created from. */
  parent?: string;
  /** The snapshot that the sandbox started from. */
  origin?: string;
  /** The snapshot that holds the sandbox's latest saved state. */
  head?: string;
  /**
   * Whether the sandbox would survive the loss of its host. A fork becomes durable once its first snapshot is
   * stored. An ephemeral sandbox never does.
   */
  durable: boolean;
  /** Why the sandbox's automatic snapshots or pauses are failing. Absent while they work. */
  unsaved?: string;
  /** The most recent recovery in which the sandbox lost state. */
  recovery?: Recovery;
  /** A number that increases each time the sandbox starts. */
  epoch: number;
  createdAt: Date;
  /** When the sandbox's lifetime ends, or null if it is unlimited. */
  expiresAt: Date | null;
}

/** Describes a stored credential. Its value can never be read back. */
export interface Secret {
  id: string;
  name: string;
  scope: string[];
  header?: string;
  /** A number that increases each time the secret is set. */
  version: number;
  createdAt: Date;
  updatedAt: Date;
}

/** Says where and how a secret is sent. */
export interface SecretOptions extends CallOptions {
  /** Network rules that say where the secret may be sent. Optional when rotating a secret. */
  scope?: readonly string[];
  /**
   * A header to set on every request in the secret's scope: either a header name, or NAME: text with {secret} in
   * the text. An empty string removes the header.
   */
  header?: string;
}

/** One line, or one set of bars, dots, pie slices or boxes. */
export interface Series {
  /** line, scatter, bar, pie or box. */
  type: "line" | "scatter" | "bar" | "pie" | "box";
  label: string;
  /** The data points. For a bar or a pie slice, x is its name or position, and y is its length or share. */
  points: Point[] | null;
  boxes?: Box[];
  /** Whether the series was cut to 10,000 points. */
  truncated?: boolean;
}

/** Describes a server and its host. */
export interface ServerInfo {
  version: string;
  /** The most sandboxes that can run at once. */
  maxSandboxes: number;
  /** The most CPUs that one sandbox can have. */
  maxCpus: number;
  /** The most memory that one sandbox can have. In bytes. */
  maxMemory: number;
  enforcement: Enforcement;
  pools: Pool[] | null;
  defaultIsolation: Isolation;
}

/** A browser's substitute for an API key. */
export interface Session {
  /** A bearer token that works like an API key, but only together with the session cookie. */
  token: string;
  expiresAt: Date;
}

/** How many sandboxes a shutdown stopped, and how many of them it saved in full. */
export interface ShutdownResult {
  /** How many sandboxes were stopped. */
  stopped: number;
  /** How many of the stopped sandboxes were saved with their memory. */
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
  /** The ID of the sandbox that the snapshot was taken of. */
  sandbox: string;
  /** The ID of the sandbox's first ancestor. */
  lineage: string;
  /** The nearest ancestor of this snapshot that still exists. */
  parent?: string;
  /**
   * Why the snapshot was taken: requested, or for an automatic snapshot rolling (periodic), pause, fork, rewind,
   * start, turn, move, before-step or after-step.
   */
  reason:
    "requested" | "rolling" | "pause" | "fork" | "rewind" | "start" | "turn" | "move" | "before-step" | "after-step";
  /** The IDs of the steps that ended with this snapshot. */
  steps?: string[];
  /** Whether the snapshot is a checkpoint, which contains memory and processes as well as files. */
  memory: boolean;
  /** Whether the snapshot is in storage. It is false only briefly, while the snapshot of a fork is being stored. */
  durable: boolean;
  template: string;
  /**
   * The isolation of the sandbox that the snapshot was taken of. The files can be restored under any isolation, but
   * the memory only under this one.
   */
  isolation: Isolation;
  image: string;
  /** How many paths differ from the template. */
  files: number;
  /** How many files kept changing while a periodic snapshot read them. */
  unsettled: number;
  /** The size of the snapshot's files and memory. In bytes. */
  size: number;
  /** How much storage the snapshot added when it was taken. In bytes. */
  added: number;
  createdAt: Date;
}

/** Describes a new snapshot. */
export interface SnapshotOptions extends CallOptions {
  /** A name that works wherever the snapshot's ID does. */
  name?: string;
  /** Saves only the files, without memory and processes. */
  filesOnly?: boolean;
}

/** A command, a cell, a command line in a terminal, a tool call, a file call or an undo. */
export interface StepInfo {
  /** For a command or a cell, its own ID. */
  id: string;
  /**
   * What the step was: a command, a cell, a command line in a terminal, a coding agent's tool call, a file call or
   * an undo.
   */
  kind: "command" | "cell" | "terminal" | "tool" | "file" | "undo";
  /**
   * The start of what the step ran or did. For a command line it is only the program's name, and for an undo the ID
   * of the step that it took back.
   */
  text: string;
  /** The ID of the sandbox that the step ran in, which may be an ancestor. */
  sandbox: string;
  /** The terminal's command for a command line, and the turn for a tool call. */
  within?: string;
  startedAt: Date;
  endedAt: Date;
  /** The snapshot of the files when the step started. */
  before: string;
  /** The snapshot of the files when the step ended. */
  after: string;
  /** The steps that were running while files changed during this step. Any of those changes may be theirs. */
  overlapped: string[];
  /**
   * Whether the two snapshots also have the changes of neighboring steps, because no snapshot could be kept in
   * between.
   */
  merged: boolean;
  /** The undo that has taken this step back. */
  undoneBy?: string;
}

/** The snapshot schedule, and the space that snapshots use. */
export interface StorageInfo {
  /**
   * Which automatic snapshots are kept. The first tier also sets how often they are taken. Empty if periodic
   * snapshots are off.
   */
  schedule: Tier[];
  /** The age at which the team's oldest automatic snapshots are deleted. In seconds. */
  retention: number;
  /** The minimum time between periodic checkpoints. 0 means that none are taken. In seconds. */
  checkpointEvery: number;
  /** The most memory and disk space that a microVM can use and still get periodic checkpoints. In bytes. */
  checkpointMax: number;
  team: Stored;
  /** The totals for all teams. Only an operator sees them. */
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
  /** The problems found. Empty if every snapshot can be read in full. */
  problems: StorageProblem[];
  /** Objects in storage that the database does not know about. They are harmless, and are never deleted. */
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
  /**
   * The rows. Decimals, integers beyond 2^53, NaN, Infinity, -Infinity and times are strings. Missing values are
   * null.
   */
  rows: unknown[][];
  /** The total number of rows, or null if a query has more rows than were read. */
  totalRows: number | null;
  /** Whether the table was cut to 1000 rows or 200 columns. */
  truncated: boolean;
}

/** A task in a batch. It needs an `id`, and either a `command` or a `prompt`. */
export interface Task {
  /** The task's ID: one line of up to 200 bytes, unique within the batch. */
  id: string;
  /** A shell script to run. */
  command?: string;
  /** A prompt for the batch's coding agent. */
  prompt?: string;
  template?: string;
  /** The HTTPS URL of a repository to clone. The clone becomes the task's working directory. */
  git?: string;
  /** The branch, tag or commit to check out. */
  ref?: string;
  env?: Record<string, string | undefined>;
  /** Files to write before the task starts. */
  files?: readonly TaskFile[];
  /** Files and directories to collect when the task has finished. */
  outputs?: readonly string[];
  /** The time limit for the command or prompt. The check gets the same limit separately. */
  timeout?: Duration;
  /**
   * A script that scores the task: 1 if it succeeds and 0 if it fails, unless its last line gives a score such as
   * score: 0.5.
   */
  check?: string;
  /** Files that are written just before the check runs, so that a coding agent never sees them. */
  checkFiles?: readonly TaskFile[];
}

/** One task's mean score in each of two batches. */
export interface TaskComparison {
  id: string;
  /** The task's mean score in the first batch, or null if it has none. */
  before: number | null;
  /** The task's mean score in the second batch, or null if it has none. */
  after: number | null;
  change: "worse" | "better" | "same" | "unpaired";
}

/** A file or directory to put at `path` in a task's sandbox: a `text`, or a copy `from` the batch's volume. */
export interface TaskFile {
  /** The destination. A relative path starts from the task's working directory. */
  path: string;
  /** The contents of the file. */
  text?: string;
  /** A file or directory in the batch's volume to copy, instead of text. */
  from?: string;
}

/** The result of one run of a task. */
export interface TaskResult {
  /** The result's position in the batch, counted from 1 in order of completion. */
  number: number;
  /** The task's ID. */
  id: string;
  /** Which run of the task this is, counted from 1. */
  repeat: number;
  /**
   * passed, failed or timed_out if the task ran; error if it could not be run; cancelled or skipped if the batch
   * was stopped.
   */
  status: TaskStatus;
  /**
   * The task's score. Null if the status is not passed, failed or timed_out, or if the task is a prompt without a
   * check.
   */
  score: number | null;
  error?: string;
  /** The exit code of the task's command. */
  exitCode?: number;
  /** The command's standard output. If it exceeds 64 KiB, only its beginning and end are kept. */
  stdout?: string;
  /** The command's standard error, shortened in the same way as its standard output. */
  stderr?: string;
  /** The coding agent's last message. */
  reply?: string;
  /** The check's standard output and standard error. If either exceeds 32 KiB, only its beginning and end are kept. */
  checkOutput?: string;
  /** Whether any output of the command or the check was shortened. */
  truncated?: boolean;
  /** The directory in the batch's volume that holds the collected outputs and the coding agent's transcript. */
  outputs?: string;
  /** The outputs that could not be collected, each with the reason. */
  missing?: string[];
  /** The ID of the sandbox that ran the task, for searching the audit log. */
  sandbox?: string;
  turn?: string;
  /** How many times the run was attempted. It exceeds 1 only after a failure in Paddock itself. */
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
  /** The most network access that the team's sandboxes can be given, as a list of rules. Null means no ceiling. */
  ceiling: string[] | null;
  /** Whether the audit log also records command output, file contents and query strings. */
  auditContent: boolean;
  /** How long the team's automatic snapshots are kept. 0 means that the server's schedule decides. In seconds. */
  retention: number;
  /** Whether the team's sandboxes and snapshots are protected from deletion and expiry. */
  legalHold: boolean;
  /** The location of the team's own encryption key, if it has one. */
  key?: string;
  /** Why the team's encryption key is treated as revoked. Absent while the key works. */
  keyError?: string;
  /** The only isolation that the team's sandboxes may use. */
  requireIsolation?: Isolation;
}

/** Changes to a team. An omitted field keeps its value. */
export interface TeamChange extends CallOptions {
  /** Replaces the ceiling. An empty list allows nothing, and null lifts it. Needs an operator. */
  ceiling?: readonly string[] | null;
  /** Whether the audit log also records command output, file contents and query strings. */
  auditContent?: boolean;
  /** How long automatic snapshots are kept. 0 restores the server's schedule. */
  retention?: Duration;
  /** Places or lifts a legal hold. Lifting it requires the operator scope. */
  legalHold?: boolean;
  /**
   * The team's encryption key: the path of an age identity on the server, or the URL of a key in a KMS. An empty
   * string restores the server's key. Requires the operator scope.
   */
  key?: string;
  /** Wraps the team's data keys again, as setting a key also does. No stored data is rewritten. */
  rotateKey?: boolean;
  /**
   * Set to microvm to require that isolation, or to an empty string to require none. Removing the requirement needs
   * the operator scope.
   */
  requireIsolation?: Isolation;
}

/** One version of a template, which is what a sandbox starts from. */
export interface Template {
  name: string;
  tags: string[];
  /** A hash of the template's files and settings. NAME@DIGEST always refers to this version. */
  digest?: string;
  builtIn: boolean;
  description: string;
  /** missing, building or ready. A missing template is built when it is first used. */
  state: "missing" | "building" | "ready";
  /** The progress of the build, while a built-in template is being built. */
  progress?: Progress;
  /** The SHA-256 of the template's root file system. */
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
  /** A script that is already running in every new sandbox. It has no network access when it starts. */
  start?: string;
  /** A script that is run repeatedly until it succeeds, before any sandbox is returned. */
  ready?: string;
  /** Runs the image's ENTRYPOINT and CMD, and waits for its HEALTHCHECK. */
  useCmd?: boolean;
  /** Code to run in advance in each language's kernel, keyed by language. */
  warm?: Record<string, string>;
  /** The default number of CPUs of the template's sandboxes. */
  cpus?: number;
  /** The default memory limit of the template's sandboxes. */
  memory?: Size;
  /** The default disk space limit of the template's sandboxes. */
  disk?: Size;
  /** The default process limit of the template's sandboxes. */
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
  /** Input tokens, including cached tokens. */
  input: number;
  /** Input tokens that the provider read from its cache. */
  cached: number;
  /** Output tokens, including reasoning. */
  output: number;
}

/** A tool that a model can call in a sandbox. */
export interface Tool {
  name: string;
  description: string;
  /** The JSON Schema of the tool's arguments. */
  inputSchema: InputSchema;
  /** Whether the tool never changes anything. */
  readOnly: boolean;
  /** Whether the tool can overwrite or remove something in the sandbox. */
  destructive: boolean;
  /** Whether the tool can reach the hosts that the sandbox's network rules allow. */
  openWorld: boolean;
}

/** The result of a tool call, to be passed to the model. */
export interface ToolResult {
  content: ToolContent[];
  /** Whether the tool call, or the code that it ran, failed. The text explains why. */
  isError: boolean;
  /** The IDs of the sandboxes that the tool call created. */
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
  /** The tool's arguments. Present only in the events that report them, and only up to 64 KiB. */
  input?: unknown;
  /** The first 64 KiB of the tool's result. Present only in the events that report it. */
  output?: string;
}

/** The state of a turn: one prompt, and everything that the coding agent does in response. */
export interface TurnInfo {
  id: string;
  sandbox: string;
  session: string;
  /** The turn's position in its session, counted across the sandbox's lineage. */
  number: number;
  /** The ID that the caller gave the turn. */
  name?: string;
  /** The turn that this turn continued from. After a rewind, that is not the preceding turn. */
  previous?: string;
  harness: string;
  model?: string;
  /** The beginning of the prompt. The turn's first event has the full text. */
  prompt: string;
  /**
   * queued, running or waiting (for a person) while the turn is active; then completed, failed, cancelled,
   * timed_out or lost.
   */
  state: TurnState;
  /** Why the coding agent says it stopped: end_turn, max_tokens, max_turn_requests, refusal or cancelled. */
  stopReason?: OneOf<"end_turn" | "max_tokens" | "max_turn_requests" | "refusal" | "cancelled">;
  /** Why the turn did not complete. */
  error?: string;
  /** The coding agent's last message, up to 64 KiB. */
  reply: string;
  /** The permission requests that are waiting for an answer. */
  pending: Permission[];
  /** The first 1000 files that the turn changed, excluding the harness's own files, caches and files in .git. */
  files: ChangedFile[];
  /** Whether the turn changed more files than are listed. */
  moreFiles?: boolean;
  /** The model tokens that the gateway counted for the sandbox during the turn. */
  tokens: Tokens;
  /** The cost of everything that the sandbox used during the turn, at the operator's prices. */
  cost: number;
  /** The snapshot of the files at the start of the turn. Absent if they were still the template's. */
  before?: string;
  /** The snapshot of the sandbox and the conversation at the end of the turn. */
  checkpoint?: string;
  /** Why the turn's checkpoint or list of files could not be saved. */
  unsaved?: string;
  /** The number of the turn's latest event. */
  events: number;
  traceId: string;
  createdAt: Date;
  startedAt: Date | null;
  endedAt: Date | null;
}

/** A path that an undo changed. */
export interface UndoChange {
  path: string;
  /** The exact bytes of the path. It is absent if the path is valid UTF-8. */
  rawPath?: Bytes;
  /** What the undo did, so a file that the step had deleted is added. */
  type: "added" | "changed" | "removed";
  directory: boolean;
  /** How many paths within the directory were copied back or removed with it. */
  contents: number;
}

/** Says how to undo a step. */
export interface UndoOptions extends CallOptions {
  /** Files and directories to leave as they are. A relative path starts from the default user's home directory. */
  except?: readonly string[];
  /**
   * Undoes the step even if its changes cannot be told from those of steps that started or ended while it ran.
   * Those changes are taken back too.
   */
  overlapping?: boolean;
}

/** What an undo took back, and what it could not. */
export interface UndoResult {
  /** The ID of the undo itself, which is a step too. Undo it to bring the changes back. */
  id: string;
  /** The step that was taken back. */
  undone: StepInfo;
  /** The first 1000 paths that the undo changed. A directory that was added or removed stands for its contents. */
  changes: UndoChange[];
  totalChanges: number;
  /**
   * The logs that were left alone: files that only grew during the step, and that a process still has open for
   * writing.
   */
  kept: string[];
  /**
   * The first 1000 requests and tunnels during the step that may have changed something outside the sandbox. They
   * were not undone.
   */
  effects: Effect[];
  totalEffects: number;
  /** The paths of the sandbox's writable volumes. The undo did not change them. */
  volumes: string[];
}

/** Changes to a sandbox. An omitted field keeps its value. */
export interface UpdateOptions extends CallOptions {
  /** A new name. An empty string removes the name. */
  name?: string;
  /** Labels to add or replace. A null value removes the label. */
  labels?: Record<string, string | null>;
  /** A new lifetime, counted from now. 0 makes it unlimited. */
  ttl?: Duration;
  /** How long the sandbox may be idle before it pauses. 0 means no limit. */
  idle?: Duration;
}

/** The resources that a sandbox is using now. */
export interface Usage {
  /** The recent CPU usage, where 1 means one whole CPU. */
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
  /** The current prices, as the operator wrote them. */
  prices: string[];
}

/** Says what to check the audit log against. */
export interface VerifyOptions extends TeamOption {
  /** An earlier checkpoint whose events the log must still contain. */
  checkpoint?: string | undefined;
}

/** A directory tree that outlives sandboxes. */
export interface Volume {
  id: string;
  /** The volume's name. A branch that was created for a fork has no name. */
  name?: string;
  /** In bytes. */
  size: number;
  /** The size of the files in storage, not counting holes in sparse files. In bytes. */
  used: number;
  files: number;
  /** When the volume's latest change was stored. */
  storedAt: Date;
  /** Why the volume's changes cannot be stored. Absent while they can. */
  unsaved?: string;
  /** The volume that this volume was copied from. */
  parent?: string;
  /** The forked sandbox that this volume was created for. Deleting the sandbox deletes the volume. */
  branchOf?: string;
  /** The sandboxes that have mounted the volume, including paused sandboxes. */
  sandboxes: string[];
  createdAt: Date;
}

/** Describes a new volume. */
export interface VolumeOptions extends CallOptions {
  /** The limit on the total size of the volume's files. The default is 10 GiB. */
  size?: Size;
  /** A volume to copy. The new volume also gets its size limit. */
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
  /** The types of audit event to send, such as net.refusal or sandbox.*. */
  events: string[];
  /** The secret to pass to `verifyWebhook`. It is returned only when the webhook is created. */
  secret?: string;
  /** The sequence number of the last event that was delivered, or of the last event before the webhook was created. */
  delivered: number;
  /** How many attempts have failed since the last successful delivery. */
  failures: number;
  lastError?: string;
  createdAt: Date;
}
