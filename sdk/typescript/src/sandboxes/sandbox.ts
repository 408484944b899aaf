import { Turn } from "../agents/turns.js";
import type { TurnFilter, TurnRef } from "../agents/types.js";
import { Client } from "../client.js";
import { Cell, type CodeOptions, runCell, startCell } from "../code/cell.js";
import { Contexts } from "../code/contexts.js";
import type { CellResult } from "../code/result.js";
import { Command } from "../commands/command.js";
import { type CommandResult, infoOf } from "../commands/result.js";
import { lineFields, runCommand, startCommand } from "../commands/start.js";
import type { CommandLine, CommandOptions, CommandReply, RunOptions, StartOptions } from "../commands/types.js";
import { display, inspect, type MimeBundle, printable } from "../display.js";
import { settle, unlessGone } from "../dispose.js";
import { invalid } from "../errors.js";
import { Files } from "../files/files.js";
import { GpuLease } from "../gpus.js";
import { step } from "../http/address.js";
import type { Transport } from "../http/transport.js";
import type {
  CellOptions,
  Change,
  CommandInfo,
  CreateOptions,
  ForkOptions,
  GpuOptions,
  ProcessInfo,
  PromptOptions,
  ResumeOptions,
  RewindOptions,
  RewindResult,
  SandboxInfo,
  SnapshotInfo,
  SnapshotOptions,
  TerminalSize,
  UpdateOptions,
  Usage,
} from "../models.js";
import { Network } from "../network.js";
import type { CallOptions, Duration, Page } from "../options.js";
import { Ports } from "../ports.js";
import { undoneIfAborted } from "../signals.js";
import type { ChangesOptions, RewindTarget, SandboxFilter, Several } from "./types.js";

/** Chooses the server for a call that needs no client of your own. */
export interface WithClient {
  /** The default is `new Client()`. */
  client?: Client;
}

/** What the API calls a snapshot or a turn. */
function refOf(ref: TurnRef): string {
  if (typeof ref === "number") return String(ref);
  return typeof ref === "object" ? ref.id : ref;
}

function rewindFields(to: RewindTarget): object {
  if (typeof to === "string") return { snapshot: to };
  if (!("id" in to)) return "turn" in to ? { ...to, turn: refOf(to.turn) } : to;
  // A turn and its record have an ID too, and so pass for a snapshot.
  return to instanceof Turn || "session" in to ? { turn: to.id } : { snapshot: to.id };
}

/** A handle on a sandbox. Any call that needs it running wakes it. */
export class Sandbox implements AsyncDisposable {
  /** Returns a running sandbox. `await using` deletes it, unless it had the name already. */
  static async create(options: CreateOptions & WithClient = {}): Promise<Sandbox> {
    if (typeof options === "string")
      throw invalid("the options are a string", 'write Sandbox.create({ template: "code" })');
    const { client = new Client(), ...create } = options;
    return client.sandboxes.create(create);
  }

  /** Reaches a sandbox by its ID or name, and wakes it. `await using` does not delete it. */
  static async connect(
    ref: string,
    { client = new Client(), ...options }: CallOptions & WithClient = {},
  ): Promise<Sandbox> {
    return client.sandboxes.connect(ref, options);
  }

  /** Lists the team's sandboxes, oldest first, and wakes none. */
  static async list({ client = new Client(), ...filter }: SandboxFilter & WithClient = {}): Promise<Sandbox[]> {
    return client.sandboxes.list(filter);
  }

  readonly id: string;
  /** Whether the call that gave this handle made the sandbox, and did not find it. */
  readonly created: boolean;
  readonly files: Files;
  readonly contexts: Contexts;
  readonly network: Network;
  readonly ports: Ports;
  readonly #client: Client;
  readonly #transport: Transport;
  readonly #path: string;
  readonly #forks: Sandbox[] = [];
  #info: SandboxInfo;
  #fate: "kept" | "deleted" | undefined;

  /** Use `Sandbox.create` or `Sandbox.connect`. */
  constructor(notForUse: never);
  /** @internal */
  constructor(client: Client, info: SandboxInfo, created: boolean);
  constructor(client: Client, info?: SandboxInfo, created = false) {
    if (!info) throw invalid("a sandbox is not made with new", "use await Sandbox.create()");
    this.id = info.id;
    this.created = created;
    this.#client = client;
    this.#transport = client.transport;
    this.#path = `/v1/sandboxes${step(info.id)}`;
    this.#info = info;
    this.files = new Files(this.#transport, this.#path);
    this.contexts = new Contexts(this.#transport, `${this.#path}/contexts`);
    this.network = new Network(this.#transport, `${this.#path}/network`);
    this.ports = new Ports(this.#transport, `${this.#path}/ports`);
  }

  get client(): Client {
    return this.#client;
  }

  /** Its record, as this handle last saw it. `refresh` fetches it again. */
  get info(): SandboxInfo {
    return this.#info;
  }

  get name(): string | undefined {
    return this.#info.name;
  }

  /** Runs a command to its end. One that fails is a result, unless `check` is set. */
  async run(command: CommandLine, options: RunOptions = {}): Promise<CommandResult> {
    return runCommand(this.#transport, this.#path, command, options);
  }

  /** Starts a command, and returns at once. */
  async start(command: CommandLine, options: StartOptions = {}): Promise<Command> {
    return startCommand(this.#transport, this.#path, command, options);
  }

  /** Starts the user's shell on a terminal. */
  async shell({ cols, rows, ...options }: TerminalSize & Omit<CommandOptions, "terminal"> = {}): Promise<Command> {
    return startCommand(this.#transport, this.#path, undefined, { ...options, terminal: { cols, rows } });
  }

  /** Attaches to a command by its ID, without calling the server. */
  command(id: string): Command {
    return new Command(this.#transport, this.#path, id);
  }

  /** Lists the running and recent commands, oldest first. */
  async commands(options: CallOptions = {}): Promise<CommandInfo[]> {
    return (await this.#transport.list<CommandReply>(`${this.#path}/commands`, {}, options)).map(infoOf);
  }

  /** Lists every process. */
  async processes(options: CallOptions = {}): Promise<ProcessInfo[]> {
    return this.#transport.list(`${this.#path}/processes`, {}, options);
  }

  /** Runs a cell, by default of Python, in a context that keeps its state. One that fails is a result, unless `check` is set. */
  async code(code: string, options: CodeOptions = {}): Promise<CellResult> {
    return runCell(this.#transport, this.#path, code, options);
  }

  /** Queues a cell, and returns at once. */
  async startCode(code: string, options: CellOptions = {}): Promise<Cell> {
    return startCell(this.#transport, this.#path, code, options);
  }

  /** Attaches to a cell by its ID, without calling the server. */
  cell(id: string): Cell {
    return new Cell(this.#transport, this.#path, id);
  }

  /** Gives its agent a prompt, and returns at once. The turn waits for any earlier one of its session. */
  async prompt(prompt: string, options: PromptOptions = {}): Promise<Turn> {
    return new Turn(this.#transport, await this.#post("turns", { ...options, prompt }));
  }

  /** Finds a turn of its own or of its kin, by default the last. */
  async turn(ref: TurnRef = "last", { session, signal }: CallOptions & { session?: string } = {}): Promise<Turn> {
    const path = `${this.#path}/turns${step(refOf(ref))}`;
    return new Turn(this.#transport, await this.#transport.json({ method: "GET", path, query: { session }, signal }));
  }

  /** Lists its turns, oldest first. */
  async turns(filter: Omit<TurnFilter, "sandbox"> = {}): Promise<Turn[]> {
    return this.#client.turns.list({ ...filter, sandbox: this.id });
  }

  /** Queues a command for a GPU, and returns at once. It runs in a sibling that has this one's files, and none of its processes. */
  async leaseGpu(command: CommandLine, options: GpuOptions = {}): Promise<GpuLease> {
    return new GpuLease(this.#transport, await this.#post("gpu-leases", { ...options, ...lineFields(command) }));
  }

  /** Fetches its record. */
  async refresh({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    return (this.#info = await this.#transport.json<SandboxInfo>({ method: "GET", path: this.#path, signal }));
  }

  /** Measures its CPU, memory and disk. A paused sandbox takes none, and is not woken. */
  async usage({ signal }: CallOptions = {}): Promise<Usage> {
    return this.#transport.json({ method: "GET", path: `${this.#path}/usage`, signal });
  }

  /** Changes its name, labels, lifetime or idle time. */
  async update({ signal, ...json }: UpdateOptions): Promise<SandboxInfo> {
    return (this.#info = await this.#transport.json<SandboxInfo>({
      method: "PATCH",
      path: this.#path,
      json,
      signal,
    }));
  }

  /** Adds to its lifetime, if it has one. */
  async extend(duration: Duration, options?: CallOptions): Promise<SandboxInfo> {
    return (this.#info = await this.#post<SandboxInfo>("extend", { ...options, duration }));
  }

  /** Saves it whole, and returns when it holds nothing but storage. */
  async pause({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    return (this.#info = await this.#transport.json<SandboxInfo>({
      method: "POST",
      path: `${this.#path}/pause`,
      signal,
    }));
  }

  /** Returns when it runs. One that has failed goes back to its newest snapshot. */
  async resume(options: ResumeOptions = {}): Promise<SandboxInfo> {
    return (this.#info = await this.#post<SandboxInfo>("resume", { ...options }));
  }

  /** Takes a snapshot, which is kept until it is deleted, even after the sandbox. */
  async snapshot(options: SnapshotOptions = {}): Promise<SnapshotInfo> {
    return this.#post("snapshots", { ...options });
  }

  /** Makes running copies, with its memory and processes. Disposing of this handle deletes them. */
  async fork<Count extends number = 1>(
    count: Count = 1 as Count,
    { snapshot, turn, signal, ...options }: ForkOptions = {},
  ): Promise<Several<Sandbox, Count>> {
    // To the server, 0 is the default.
    if (!(count >= 1)) throw invalid("the count of forks is not 1 or more", "pass it first, as in fork(2)");
    const past = { snapshot: snapshot && refOf(snapshot), turn: turn === undefined ? turn : refOf(turn) };
    // Only the reply names the forks, so it is awaited even if they are no longer wanted.
    const { items } = await undoneIfAborted(
      signal,
      (signal) => this.#post<Page<SandboxInfo>>("fork", { ...options, ...past, count, signal }),
      (page, signal) => Promise.all(page.items.map(({ id }) => this.#client.sandboxes.delete(id, { signal }))),
    );
    const forks = items.map((info) => new Sandbox(this.#client, info, true));
    this.#forks.push(...forks);
    return forks as Several<Sandbox, Count>;
  }

  /** Puts it back to a snapshot or to the end of a turn, after saving the present. */
  async rewind(to: RewindTarget, options: RewindOptions = {}): Promise<RewindResult> {
    const result = await this.#post<RewindResult>("rewind", { ...options, ...rewindFields(to) });
    this.#info = result.sandbox;
    return result;
  }

  /** Lists what has been added, changed and removed, a folder before what it holds. */
  async changes({ signal, limit, ...query }: ChangesOptions = {}): Promise<Change[]> {
    return this.#transport.list(`${this.#path}/changes`, { ...query, limit: 1000 }, { signal, limit });
  }

  /** Deletes it, whoever made it, with its automatic snapshots. Its forks live on. */
  async delete({ signal }: CallOptions = {}): Promise<void> {
    await this.#transport.done({ method: "DELETE", path: this.#path, signal });
    this.#fate = "deleted";
  }

  /** Spares it from `await using`, its own or its parent's. */
  keep(): this {
    this.#fate ??= "kept";
    return this;
  }

  /** @internal */
  get kept(): boolean {
    return this.#fate === "kept";
  }

  /** Deletes what this handle made: the sandbox if it was `created`, and its forks. What was kept stays. */
  async [Symbol.asyncDispose](): Promise<void> {
    const forks = this.#forks.map((fork) => fork[Symbol.asyncDispose]());
    await settle(this.created && !this.#fate ? [...forks, unlessGone(this.delete())] : forks);
  }

  toJSON(): SandboxInfo {
    return this.#info;
  }

  [inspect](): string {
    const { id, name, template, state } = this.#info;
    return printable(`Sandbox(${[id, name, template, state].filter(Boolean).join(", ")})`);
  }

  [display](): MimeBundle {
    return { "text/plain": this[inspect]() };
  }

  #post<T>(verb: string, { signal, ...json }: CallOptions & Record<string, unknown>): Promise<T> {
    return this.#transport.json({ method: "POST", path: `${this.#path}/${verb}`, json, signal });
  }
}
