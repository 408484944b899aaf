import { Turn } from "../agents/turns.js";
import type { TurnFilter, TurnRef } from "../agents/types.js";
import { Client } from "../client.js";
import { Cell, type CodeOptions, runCell, startCell } from "../code/cell.js";
import { Contexts } from "../code/contexts.js";
import type { CellResult } from "../code/result.js";
import { Command } from "../commands/command.js";
import { commandInfoOf, type CommandResult } from "../commands/result.js";
import { lineFields, runCommand, startCommand } from "../commands/start.js";
import type { CommandLine, CommandOptions, CommandReply, RunOptions, StartOptions } from "../commands/types.js";
import { display, inspect, type MimeBundle, printable } from "../display.js";
import { awaitAll, ignoreNotFound } from "../dispose.js";
import { invalidRequest } from "../errors.js";
import { Files } from "../files/files.js";
import { GpuLease } from "../gpus.js";
import { pathSegment } from "../http/address.js";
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
  RewindPreview,
  RewindResult,
  SandboxInfo,
  SnapshotInfo,
  SnapshotOptions,
  StepInfo,
  TerminalSize,
  UndoOptions,
  UndoResult,
  UpdateOptions,
  Usage,
} from "../models.js";
import { Network } from "../network.js";
import type { CallOptions, Duration, ListOptions, Page } from "../options.js";
import { Ports } from "../ports.js";
import { undoIfAborted } from "../signals.js";
import type { ChangesOptions, RewindTarget, SandboxFilter, Several, StepRef } from "./types.js";

/** Chooses the server for a call that does not go through a `Client` of your own. */
export interface WithClient {
  /** The default is `new Client()`. */
  client?: Client;
}

/** Returns the text that identifies a snapshot, a turn or a step in the API. */
function refOf(ref: TurnRef): string {
  if (typeof ref === "number") return String(ref);
  return typeof ref === "object" ? ref.id : ref;
}

function rewindFields(to: RewindTarget): object {
  if (typeof to === "string") return { snapshot: to };
  if (!("id" in to) && "before" in to) return { ...to, before: refOf(to.before) };
  if (!("id" in to)) return "turn" in to ? { ...to, turn: refOf(to.turn) } : to;
  // A turn's handle and state also have an `id`, so they must be told apart from a snapshot.
  return to instanceof Turn || "session" in to ? { turn: to.id } : { snapshot: to.id };
}

/** A handle for a sandbox, which is a disposable Linux computer. A call that needs a paused sandbox resumes it. */
export class Sandbox implements AsyncDisposable {
  /** Creates a running sandbox. `await using` deletes the sandbox, unless a sandbox with that name already existed. */
  static async create(options: CreateOptions & WithClient = {}): Promise<Sandbox> {
    if (typeof options === "string") {
      throw invalidRequest(
        "Sandbox.create takes an object, not a string",
        'write Sandbox.create({ template: "code" })',
      );
    }
    const { client = new Client(), ...create } = options;
    return client.sandboxes.create(create);
  }

  /** Finds a sandbox by its ID or name, and resumes it if it is paused. `await using` does not delete the sandbox. */
  static async connect(
    ref: string,
    { client = new Client(), ...options }: CallOptions & WithClient = {},
  ): Promise<Sandbox> {
    return client.sandboxes.connect(ref, options);
  }

  /** Lists the team's sandboxes without resuming them, oldest first by default. */
  static async list({ client = new Client(), ...filter }: SandboxFilter & WithClient = {}): Promise<Sandbox[]> {
    return client.sandboxes.list(filter);
  }

  readonly id: string;
  /** Whether the call that returned this handle created the sandbox, as opposed to finding it. */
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
  #disposition: "kept" | "deleted" | undefined;

  /** Use `Sandbox.create` or `Sandbox.connect`. */
  constructor(notForUse: never);
  /** @internal */
  constructor(client: Client, info: SandboxInfo, created: boolean);
  constructor(client: Client, info?: SandboxInfo, created = false) {
    if (!info) throw invalidRequest("a Sandbox cannot be constructed with new", "use await Sandbox.create()");
    this.id = info.id;
    this.created = created;
    this.#client = client;
    this.#transport = client.transport;
    this.#path = `/v1/sandboxes${pathSegment(info.id)}`;
    this.#info = info;
    this.files = new Files(this.#transport, this.#path);
    this.contexts = new Contexts(this.#transport, `${this.#path}/contexts`);
    this.network = new Network(this.#transport, `${this.#path}/network`);
    this.ports = new Ports(this.#transport, `${this.#path}/ports`);
  }

  get client(): Client {
    return this.#client;
  }

  /** The state of the sandbox when it was last fetched. `refresh` updates it. */
  get info(): SandboxInfo {
    return this.#info;
  }

  get name(): string | undefined {
    return this.#info.name;
  }

  /** Runs a command and waits for it to exit. A command that fails returns a result, unless `check` is set. */
  async run(command: CommandLine, options: RunOptions = {}): Promise<CommandResult> {
    return runCommand(this.#transport, this.#path, command, options);
  }

  /** Starts a command and returns immediately. */
  async start(command: CommandLine, options: StartOptions = {}): Promise<Command> {
    return startCommand(this.#transport, this.#path, command, options);
  }

  /** Starts the user's shell on a terminal. */
  async shell({ cols, rows, ...options }: TerminalSize & Omit<CommandOptions, "terminal"> = {}): Promise<Command> {
    return startCommand(this.#transport, this.#path, undefined, { ...options, terminal: { cols, rows } });
  }

  /** Returns a handle for an existing command, without calling the server. */
  command(id: string): Command {
    return new Command(this.#transport, this.#path, id);
  }

  /** Lists the running and recent commands, oldest first. */
  async commands(options: CallOptions = {}): Promise<CommandInfo[]> {
    return (await this.#transport.list<CommandReply>(`${this.#path}/commands`, {}, options)).map(commandInfoOf);
  }

  /** Lists every process in the sandbox. */
  async processes(options: CallOptions = {}): Promise<ProcessInfo[]> {
    return this.#transport.list(`${this.#path}/processes`, {}, options);
  }

  /**
   * Runs a cell (Python by default) in a context that keeps its state between cells. A cell that fails returns a
   * result, unless `check` is set.
   */
  async code(code: string, options: CodeOptions = {}): Promise<CellResult> {
    return runCell(this.#transport, this.#path, code, options);
  }

  /** Queues a cell and returns immediately. */
  async startCode(code: string, options: CellOptions = {}): Promise<Cell> {
    return startCell(this.#transport, this.#path, code, options);
  }

  /** Returns a handle for an existing cell, without calling the server. */
  cell(id: string): Cell {
    return new Cell(this.#transport, this.#path, id);
  }

  /** Sends the coding agent a prompt and returns immediately. The turn runs after earlier turns of its session. */
  async prompt(prompt: string, options: PromptOptions = {}): Promise<Turn> {
    return new Turn(this.#transport, await this.#post("turns", { ...options, prompt }));
  }

  /** Finds a turn in this sandbox's lineage. The default is the last turn. */
  async turn(ref: TurnRef = "last", { session, signal }: CallOptions & { session?: string } = {}): Promise<Turn> {
    const path = `${this.#path}/turns${pathSegment(refOf(ref))}`;
    return new Turn(this.#transport, await this.#transport.json({ method: "GET", path, query: { session }, signal }));
  }

  /** Lists this sandbox's own turns, oldest first by default. */
  async turns(filter: Omit<TurnFilter, "sandbox"> = {}): Promise<Turn[]> {
    return this.#client.turns.list({ ...filter, sandbox: this.id });
  }

  /**
   * Queues a command to run with a GPU, and returns immediately. The command runs in a sibling sandbox that has this
   * sandbox's files but none of its processes.
   */
  async leaseGpu(command: CommandLine, options: GpuOptions = {}): Promise<GpuLease> {
    return new GpuLease(this.#transport, await this.#post("gpu-leases", { ...options, ...lineFields(command) }));
  }

  /** Fetches the sandbox's present state. */
  async refresh({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    this.#info = await this.#transport.json<SandboxInfo>({ method: "GET", path: this.#path, signal });
    return this.#info;
  }

  /** Measures CPU, memory and disk usage. A paused sandbox reports no usage, and is not resumed. */
  async usage({ signal }: CallOptions = {}): Promise<Usage> {
    return this.#transport.json({ method: "GET", path: `${this.#path}/usage`, signal });
  }

  /** Changes the sandbox's name, labels, lifetime or idle timeout. */
  async update({ signal, ...json }: UpdateOptions): Promise<SandboxInfo> {
    this.#info = await this.#transport.json<SandboxInfo>({ method: "PATCH", path: this.#path, json, signal });
    return this.#info;
  }

  /** Extends the sandbox's lifetime, if it has a lifetime. */
  async extend(duration: Duration, options?: CallOptions): Promise<SandboxInfo> {
    this.#info = await this.#post<SandboxInfo>("extend", { ...options, duration });
    return this.#info;
  }

  /** Pauses the sandbox, and returns when it uses only storage. Resuming restores its memory and processes. */
  async pause({ signal }: CallOptions = {}): Promise<SandboxInfo> {
    this.#info = await this.#transport.json<SandboxInfo>({ method: "POST", path: `${this.#path}/pause`, signal });
    return this.#info;
  }

  /** Resumes the sandbox, and returns when it is running. A failed sandbox restarts from its newest snapshot. */
  async resume(options: ResumeOptions = {}): Promise<SandboxInfo> {
    this.#info = await this.#post<SandboxInfo>("resume", { ...options });
    return this.#info;
  }

  /** Takes a snapshot. The snapshot is kept until you delete it, even if the sandbox is deleted first. */
  async snapshot(options: SnapshotOptions = {}): Promise<SnapshotInfo> {
    return this.#post("snapshots", { ...options });
  }

  /** Creates running copies of the sandbox, with its memory and processes. Disposing of this handle deletes them. */
  async fork<Count extends number = 1>(
    count: Count = 1 as Count,
    { snapshot, turn, signal, ...options }: ForkOptions = {},
  ): Promise<Several<Sandbox, Count>> {
    // The server would treat 0 as the default count.
    if (!(count >= 1)) {
      throw invalidRequest("the number of forks must be 1 or more", "pass the number first, as in fork(2)");
    }
    const past = { snapshot: snapshot && refOf(snapshot), turn: turn === undefined ? turn : refOf(turn) };
    // Only the reply says which forks were created, so wait for the reply even after an abort.
    const { items } = await undoIfAborted(
      signal,
      (signal) => this.#post<Page<SandboxInfo>>("fork", { ...options, ...past, count, signal }),
      (page, signal) => Promise.all(page.items.map(({ id }) => this.#client.sandboxes.delete(id, { signal }))),
    );
    const forks = items.map((info) => new Sandbox(this.#client, info, true));
    this.#forks.push(...forks);
    return forks as Several<Sandbox, Count>;
  }

  /** Saves the present state, then restores an earlier one. If that state has only files, every process ends. */
  async rewind(to: RewindTarget, options: RewindOptions = {}): Promise<RewindResult> {
    const result = await this.#post<RewindResult>("rewind", { ...options, ...rewindFields(to) });
    this.#info = result.sandbox;
    return result;
  }

  /** Says what `rewind` would restore, and which processes it would end. It changes nothing. */
  async previewRewind(to: RewindTarget, options: RewindOptions = {}): Promise<RewindPreview> {
    return this.#post("rewind/preview", { ...options, ...rewindFields(to) });
  }

  /** Lists the commands, cells and other steps that have changed files, newest first. */
  async steps({ signal, limit }: ListOptions = {}): Promise<StepInfo[]> {
    return this.#transport.list(`${this.#path}/steps`, { limit: 1000 }, { signal, limit });
  }

  /** Describes a command or another step, including which steps ran at the same time. */
  async step(step: StepRef, { signal }: CallOptions = {}): Promise<StepInfo> {
    return this.#transport.json({ method: "GET", path: `${this.#path}/steps${pathSegment(refOf(step))}`, signal });
  }

  /**
   * Takes back the changes that one command or other step made to files. Processes and later work stay. The default is
   * the latest step that changed a file and has not been undone. To bring the changes back, undo the result.
   *
   * If later work has touched the same files, it changes nothing and throws a conflict that names them.
   */
  async undo(command?: StepRef, options: UndoOptions = {}): Promise<UndoResult> {
    return this.#post("undo", { ...options, command: command && refOf(command) });
  }

  /** Lists the paths that were added, changed or removed. A directory comes before its contents. */
  async changes({ signal, limit, command, ...options }: ChangesOptions = {}): Promise<Change[]> {
    const query = { ...options, command: command && refOf(command), limit: 1000 };
    return this.#transport.list(`${this.#path}/changes`, query, { signal, limit });
  }

  /** Deletes the sandbox and its automatic snapshots, no matter who created it. Its forks are kept. */
  async delete({ signal }: CallOptions = {}): Promise<void> {
    await this.#transport.callAndDiscard({ method: "DELETE", path: this.#path, signal });
    this.#disposition = "deleted";
  }

  /** Stops `await using`, on this handle or on its parent, from deleting the sandbox. */
  keep(): this {
    this.#disposition ??= "kept";
    return this;
  }

  /** @internal */
  get kept(): boolean {
    return this.#disposition === "kept";
  }

  /** Deletes what this handle created: the sandbox if `created` is true, and any forks. `keep` exempts a sandbox. */
  async [Symbol.asyncDispose](): Promise<void> {
    const forks = this.#forks.map((fork) => fork[Symbol.asyncDispose]());
    await awaitAll(this.created && !this.#disposition ? [...forks, ignoreNotFound(this.delete())] : forks);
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
