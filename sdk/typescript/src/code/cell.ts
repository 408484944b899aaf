import { pathSegment } from "../http/address.js";
import { followEvents } from "../http/events.js";
import type { Transport } from "../http/transport.js";
import type { CellInfo, CellOptions, ResultForms } from "../models.js";
import type { CallOptions } from "../options.js";
import { cellInfoOf, CellResult, Result } from "./result.js";
import type { CellReply } from "./types.js";

/** One output of a running cell. */
export type CellOutput = { type: "stdout" | "stderr"; text: string } | { type: "result"; result: Result };

export interface CellWaitOptions extends CallOptions {
  /** Throws a `CellFailedError` if the cell fails. */
  check?: boolean;
  /** Receives the output as it is printed. If it returns a promise, the SDK awaits the promise. */
  onStdout?: (text: string) => unknown;
  onStderr?: (text: string) => unknown;
  onResult?: (result: Result) => unknown;
}

export interface CodeOptions extends CellOptions, CellWaitOptions {}

/** A handle for a cell. The cell continues even if no client has a handle. Iterating yields the cell's outputs. */
export class Cell implements AsyncIterable<CellOutput> {
  readonly id: string;
  readonly #transport: Transport;
  readonly #path: string;

  /** @internal */
  constructor(transport: Transport, sandboxPath: string, id: string) {
    this.id = id;
    this.#transport = transport;
    this.#path = `${sandboxPath}/code${pathSegment(id)}`;
  }

  /** Fetches the cell's present state. */
  async info({ signal }: CallOptions = {}): Promise<CellInfo> {
    return cellInfoOf(await this.#transport.json({ method: "GET", path: this.#path, signal }));
  }

  /** Waits for the cell to finish. */
  async wait({ onStdout, onStderr, onResult, check, signal }: CellWaitOptions = {}): Promise<CellResult> {
    if (onStdout ?? onStderr ?? onResult) {
      for await (const output of this.stream({ signal })) {
        if (output.type === "result") await onResult?.(output.result);
        else if (output.type === "stdout") await onStdout?.(output.text);
        else await onStderr?.(output.text);
      }
    }
    const result = new CellResult(
      await this.#transport.json<CellReply>({ method: "GET", path: this.#path, query: { wait: true }, signal }),
    );
    return check ? result.check() : result;
  }

  /** Yields the cell's outputs in order as they arrive, until the cell finishes. */
  async *stream({ signal }: CallOptions = {}): AsyncGenerator<CellOutput, void> {
    for await (const { name, data } of followEvents(this.#transport, `${this.#path}/events`, {}, signal)) {
      if (name === "result") yield { type: name, result: new Result(data as ResultForms) };
      if (name === "stdout" || name === "stderr") yield { type: name, text: (data as { data: string }).data };
    }
  }

  [Symbol.asyncIterator](): AsyncGenerator<CellOutput, void> {
    return this.stream();
  }

  /** Interrupts the cell as Ctrl-C would, and returns when it has stopped. */
  async interrupt({ signal }: CallOptions = {}): Promise<CellInfo> {
    return cellInfoOf(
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
  if (onStdout ?? onStderr ?? onResult) {
    const started = await startCell(transport, sandboxPath, code, { ...cell, signal });
    return started.wait(options);
  }

  const result = new CellResult(
    await transport.json<CellReply>({ method: "POST", path: `${sandboxPath}/code`, json: { ...cell, code }, signal }),
  );
  return check ? result.check() : result;
}
