import type { AgentSettings, TurnRef } from "../agents/types.js";
import type { Bytes } from "../bytes.js";
import type { Entry, Path } from "../files/types.js";
import type { Budget } from "../network.js";
import type { CallOptions, Duration, ListOptions, OneOf, Ordered, Size } from "../options.js";

export type Isolation = OneOf<"gvisor" | "microvm">;
export type SandboxState = "starting" | "running" | "pausing" | "paused" | "failed";

/** A volume in a sandbox. */
export interface Mount {
  /** A name or an ID. */
  volume: string;
  path: string;
  /** A volume is read-only in many sandboxes, or writable in one. */
  readOnly?: boolean;
}

/** Describes a new sandbox. With an agent's settings, its harness is added to the template, and its model's secret and hosts are granted. */
export interface CreateOptions extends CallOptions, Budget, AgentSettings {
  /** Works wherever an ID does. If a sandbox has the name, that one is returned. */
  name?: string;
  /** The default is `base`. */
  template?: OneOf<"base" | "code" | "browser">;
  /** A snapshot to start from. It gives the template, the sizes and the variables, and no rule or secret. */
  from?: string;
  /** Leaves out that snapshot's memory and processes. */
  filesOnly?: boolean;
  /** The default is what the team or key requires, else the snapshot's, else the server's. */
  isolation?: Isolation;
  /** May be a fraction. The sizes default to the template's. */
  cpus?: number;
  memory?: Size;
  disk?: Size;
  /** The most processes and threads. */
  processes?: number;
  /** The most background commands at once. The default is 32. */
  maxBackground?: number;
  /** The lifetime. The default is none. */
  ttl?: Duration;
  /** How long it may be idle before it pauses. The default is 10 minutes, and 0 is for ever. */
  idle?: Duration;
  /** What happens at the end of the lifetime. The default is to pause. */
  onExpire?: "pause" | "delete";
  /** Takes no rolling snapshots, and is deleted where another would pause. */
  ephemeral?: boolean;
  /** Variables for every command. */
  env?: Record<string, string | undefined>;
  labels?: Record<string, string>;
  volumes?: readonly Mount[];
  /** Rules for what it may reach, such as `pypi` or `GET example.com/api/*`. With no rule and no secret it has no network. */
  allow?: readonly string[];
  /** Rules that win over those. */
  deny?: readonly string[];
  /** Each NAME or VARIABLE=NAME. The variable gets a placeholder, and the secret's scope is allowed. */
  secrets?: readonly string[];
  /** The HTTPS URL of a repository to clone into the home. */
  git?: string;
  /** The branch, tag or commit to check out. */
  ref?: string;
}

/** The record of a sandbox. Sizes are in bytes, and durations in seconds. */
export interface SandboxInfo {
  id: string;
  name?: string;
  state: SandboxState;
  /** Why it has failed, or if it is paused, why it stopped without being saved. */
  failure?: Failure;
  template: string;
  /** The SHA-256 of the template's file system. */
  image: string;
  isolation: Isolation;
  /** What it last started behind. `qemu_emulated` is not a security boundary. */
  wall?: OneOf<"gvisor" | "firecracker" | "firecracker_unjailed" | "qemu" | "qemu_emulated">;
  cpus: number;
  memory: number;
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
  /** 0 if it never pauses for being idle. */
  idle: number;
  /** The ID of its first ancestor, which may be itself. */
  lineage: string;
  /** The sandbox that it was forked from, or whose snapshot it was made from. */
  parent?: string;
  /** The snapshot of how it began. */
  origin?: string;
  /** The snapshot of its newest saved state. */
  head?: string;
  /** It would come back if its host died. */
  durable: boolean;
  /** Why its automatic snapshots or pauses fail, while they do. */
  unsaved?: string;
  /** The last time that it lost something. */
  recovery?: Recovery;
  /** Rises with every start. */
  epoch: number;
  createdAt: Date;
  /** Null if it has no lifetime. */
  expiresAt: Date | null;
}

export interface Failure {
  reason: OneOf<"out_of_memory" | "crashed" | "start_failed" | "start_timeout" | "shut_down" | "key_revoked">;
  message: string;
}

/** How each limit is enforced: `cgroup_v1`, `cgroup_v2`, `pod`, `polling`, `cpu_affinity` or `file_system_size`. */
export interface Enforcement {
  cpu: string;
  memory: string;
  processes: string;
  disk: string;
  output: string;
}

/** A time when a sandbox came back with less than it had. */
export interface Recovery {
  at: Date;
  /** `fallback` means that a checkpoint could not be restored. */
  reason: Failure["reason"] | "fallback";
  cause: string;
  /** What it went back to. It is absent for its template. */
  snapshot?: string;
  /** The time of that state. What it did afterwards is lost. */
  from: Date;
  /** The processes of that time came back too. */
  memory: boolean;
  /** All that in a sentence. */
  lost: string;
}

/** What a sandbox takes now. */
export interface Usage {
  /** In use over the last moments. 1 is one whole CPU. */
  cpus: number;
  /** In seconds. */
  cpuTime: number;
  memory: number;
  disk: number;
  processes: number;
}

/** A sandbox's usage at one time. */
export interface Sample extends Usage {
  at: Date;
}

/** The samples of one sandbox since it last started. */
export interface Measurements {
  /** Its ID. */
  sandbox: string;
  /** Oldest first, and last one of now. */
  samples: Sample[];
}

export interface ProcessInfo {
  pid: number;
  parent: number;
  user: string;
  argv: string[] | null;
  memory: number;
  /** The command that it descends from. */
  command?: string;
}

export interface SandboxFilter extends ListOptions, Ordered {
  state?: SandboxState;
  /** All must match. */
  labels?: Record<string, string>;
  /** Words, each of which must be in the ID, the name, the template or a label's KEY=VALUE. */
  search?: string;
  /** The ID of their first ancestor. */
  lineage?: string;
}

/** What is left out stays as it is. */
export interface UpdateOptions extends CallOptions {
  /** An empty name removes it. */
  name?: string;
  /** Merged in. Null removes a label. */
  labels?: Record<string, string | null>;
  /** A new lifetime, counted from now. 0 removes it. */
  ttl?: Duration;
  /** How long it may be idle. 0 is for ever. */
  idle?: Duration;
}

export interface ResumeOptions extends CallOptions {
  /** A new lifetime, counted from now. 0 removes it. */
  ttl?: Duration;
  /** Leaves out the memory and processes that it was paused with. */
  filesOnly?: boolean;
}

export interface ForkOptions extends CallOptions {
  /** Their lifetime, or 0 for none. By default they expire when their parent does. */
  ttl?: Duration;
  /** Laid over their parent's. */
  labels?: Record<string, string>;
  /** Forks from this point of its past, and not from now: a snapshot, its ID or its name. */
  snapshot?: string | { id: string };
  /** Or from the end of this turn, with the conversation. */
  turn?: TurnRef;
  /** That turn's. */
  session?: string;
}

/** A tuple if the count is a literal, so that its members are known to be there. */
export type Several<T, Count extends number, Made extends T[] = []> = number extends Count
  ? T[]
  : Made["length"] extends Count
    ? Made
    : Made["length"] extends 16
      ? [...Made, ...T[]]
      : Several<T, Count, [...Made, T]>;

/** A snapshot, its ID or its name; the last one that is at least so old; or the end of a turn, with the conversation. */
export type RewindTarget = string | { id: string } | { ago: Duration } | { turn: TurnRef; session?: string };

export interface RewindOptions extends CallOptions {
  /** Leaves out a checkpoint's memory and processes. */
  filesOnly?: boolean;
}

/** What a rewind did, and what it could not undo. */
export interface RewindResult {
  sandbox: SandboxInfo;
  /** Where it went. */
  snapshot: string;
  /** When that was taken. */
  from: Date;
  /** Its processes came back too. */
  memory: boolean;
  /** The snapshot of what it was before. Rewind to that to undo this. */
  undo?: string;
  /** The first 1000 requests and tunnels since then that may have changed the world outside. They are not undone. */
  effects: Effect[];
  totalEffects: number;
  /** The paths of the volumes that it can write. They are left as they were. */
  volumes: string[];
}

/** Something that a sandbox sent out. */
export interface Effect {
  /** Of its event in the audit log. */
  sequence: number;
  time: Date;
  /** A method and URL, or the address of a tunnel. */
  target: string;
  /** Of the reply, if there was one. */
  status?: number;
}

export interface ChangesOptions extends ListOptions {
  /** A snapshot, in place of the sandbox's creation. */
  from?: string;
  /** A snapshot, in place of now. */
  to?: string;
  /** Keeps to a file or folder. */
  path?: Path;
  /** Adds a unified diff for each text file. */
  diffs?: boolean;
}

/** A name that differs between two states of a sandbox. */
export interface Change {
  path: string;
  /** The exact path, present only if it is not UTF-8. */
  rawPath?: Bytes;
  type: "added" | "changed" | "removed";
  before?: Entry;
  after?: Entry;
  diff?: string;
  /** There is no diff, since a side is not UTF-8 text of up to 1 MiB. */
  binary?: boolean;
}
