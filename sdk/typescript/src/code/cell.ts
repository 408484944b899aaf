import { step } from "../http/address.js";
import { follow } from "../http/events.js";
import type { Transport } from "../http/transport.js";
import type { CellInfo, CellOptions, ResultForms } from "../models.js";
import type { CallOptions } from "../options.js";
import { CellResult, infoOf, Result } from "./result.js";
import type { CellReply } from "./types.js";

/** One of a cell's outputs. */
export type CellOutput = { type: "stdout" | "stderr"; text: string } | { type: "result"; result: Result };

export interface CellWaitOptions extends CallOptions {
  /** Throws a `CellFailedError` if it fails. */
  check?: boolean;
  /** Gets the output as it is printed. A promise that it returns is awaited. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  onResult?: (result: Result) => unknown;
}

export interface CodeOptions extends CellOptions, CellWaitOptions {}

/** A handle on a cell, which runs on whether or not any client holds one. Iterating it gives its outputs. */
export class Cell implements AsyncIterable<CellOutput> {
  readonly id: string;
  readonly #transport: Transport;
  readonly #path: string;

  /** @internal */
  constructor(transport: Transport, sandboxPath: string, id: string) {
    this.id = id;
    this.#transport = transport;
    this.#path = `${sandboxPath}/code${step(id)}`;
  }

  /** Describes it as it is now. */
  async info({ signal }: CallOptions = {}): Promise<CellInfo> {
    return infoOf(await this.#transport.json({ method: "GET", path: this.#path, signal }));
  }

  /** Waits for its end. */
  async wait({ onStdout, onStderr, onResult, check, signal }: CellWaitOptions = {}): Promise<CellResult> {
    if (onStdout ?? onStderr ?? onResult) {
      for await (const output of this.stream({ signal })) {
        await (output.type === "result"
          ? onResult?.(output.result)
          : (output.type === "stdout" ? onStdout : onStderr)?.(output.text));
      }
    }
    const result = new CellResult(
      await this.#transport.json<CellReply>({ method: "GET", path: this.#path, query: { wait: true }, signal }),
    );
    return check ? result.check() : result;
  }

  /** Gives its outputs in order as they come, until it ends. */
  async *stream({ signal }: CallOptions = {}): AsyncGenerator<CellOutput, void> {
    for await (const { name, data } of follow(this.#transport, `${this.#path}/events`, {}, signal)) {
      if (name === "result") yield { type: name, result: new Result(data as ResultForms) };
      if (name === "stdout" || name === "stderr") yield { type: name, text: (data as { data: string }).data };
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<CellOutput, void> {
    return this.stream();
  }

  /** Stops it as Ctrl-C would, and returns when it has ended. */
  async interrupt({ signal }: CallOptions = {}): Promise<CellInfo> {
    return infoOf(
      await this.#transport.json({ method: "POST", path: `${this.#path}/interrupt`, idempotent: true, signal }),
    );
  }
}

export async function startCell(
  transport: Transport,
  sandboxPath: string,
  code: string,
  { signal, ...options }: CellOptions,
): Promise<Cell> {
  const json = { ...options, code, wait: false };
  const { id } = await transport.json<CellReply>({ method: "POST", path: `${sandboxPath}/code`, json, signal });
  return new Cell(transport, sandboxPath, id);
}

export async function runCell(
  transport: Transport,
  sandboxPath: string,
  code: string,
  options: CodeOptions,
): Promise<CellResult> {
  const { onStdout, onStderr, onResult, check, signal, ...cell } = options;
  if (onStdout ?? onStderr ?? onResult)
    return (await startCell(transport, sandboxPath, code, { ...cell, signal })).wait(options);
  const result = new CellResult(
    await transport.json<CellReply>({ method: "POST", path: `${sandboxPath}/code`, json: { ...cell, code }, signal }),
  );
  return check ? result.check() : result;
}
