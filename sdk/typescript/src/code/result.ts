import { type Bytes, toBase64 } from "../bytes.js";
import {
  display,
  framedHtml,
  imageHtml,
  inspect,
  joinLines,
  type MimeBundle,
  tableHtml,
  textHtml,
} from "../display.js";
import { PaddockError } from "../errors.js";
import type { CellInfo, Chart, ResultForms, Table } from "../models.js";
import type { CellReply } from "./types.js";

export interface Result extends ResultForms {}

/** A value that a cell returned or displayed, in every format that the value has. */
export class Result {
  /** @internal */
  constructor(forms: ResultForms) {
    Object.assign(this, forms);
  }

  /** Returns the result as text that is safe to print in a terminal. */
  toString(): string {
    const image = this.png ?? this.jpeg;
    return joinLines(this.markdown ?? this.text, image && `[an image of ${image.length} bytes]`);
  }

  [inspect](): string {
    return this.toString();
  }

  [display](): MimeBundle {
    const plain = { "text/plain": this.toString() };
    return this.png ? { ...plain, "image/png": toBase64(this.png) } : { ...plain, "text/html": resultHtml(this) };
  }
}

function resultHtml(result: Result): string {
  if (result.png) return imageHtml("image/png", result.png);
  if (result.jpeg) return imageHtml("image/jpeg", result.jpeg);
  if (result.svg) return imageHtml("image/svg+xml", new TextEncoder().encode(result.svg));
  if (result.table) return tableHtml(result.table);
  return result.html ? framedHtml(result.html) : textHtml(result.toString());
}

/** Returns a reply without its outputs. */
export function cellInfoOf({ stdout: _out, stderr: _err, results: _results, ...info }: CellReply): CellInfo {
  return info;
}

export interface CellResult extends CellInfo {}

/** How a cell ended, and all of its outputs. */
export class CellResult {
  readonly stdout: string;
  readonly stderr: string;
  /** Everything that the cell displayed, and the value of its last expression. */
  readonly results: Result[];

  /** @internal */
  constructor(reply: CellReply) {
    Object.assign(this, cellInfoOf(reply));
    this.stdout = reply.stdout;
    this.stderr = reply.stderr;
    this.results = reply.results.map((forms) => new Result(forms));
  }

  /** Whether the cell finished without an error. */
  get ok(): boolean {
    return this.error === null;
  }

  /** The value of the cell's last expression, if there is such a value. */
  get value(): Result | undefined {
    return this.results.find((result) => result.main);
  }

  /** The value of the cell's last expression, as text. */
  get text(): string | undefined {
    return this.value?.text;
  }

  /** The PNG images among the results. */
  get images(): Bytes[] {
    return this.results.flatMap(({ png }) => (png ? [png] : []));
  }

  /** The tables among the results. */
  get tables(): Table[] {
    return this.results.flatMap(({ table }) => table ?? []);
  }

  /** The data behind the charts among the results. */
  get charts(): Chart[] {
    return this.results.flatMap(({ charts }) => charts ?? []);
  }

  /** Throws a `CellFailedError` if the cell failed. Returns this result. */
  check(): this {
    if (!this.ok) throw new CellFailedError(this);
    return this;
  }

  /** Returns the outputs and any traceback as text that is safe to print in a terminal. */
  toString(): string {
    return joinLines(this.stdout, this.stderr, ...this.results.map(String), this.#trailer());
  }

  [inspect](): string {
    return this.toString() || "[no output]";
  }

  [display](): MimeBundle {
    const html = [
      textHtml(this.stdout),
      textHtml(this.stderr),
      ...this.results.map(resultHtml),
      textHtml(this.#trailer()),
    ];
    return { "text/plain": this.toString(), "text/html": html.join("") };
  }

  #trailer(): string {
    const { error } = this;
    return joinLines(
      this.truncated && "[truncated]",
      error !== null && (error.traceback || `${error.name}: ${error.message}`),
      this.notice,
    );
  }
}

/** A checked cell failed. */
export class CellFailedError extends PaddockError {
  override name = "CellFailedError";
  readonly result: CellResult;

  constructor(result: CellResult) {
    const detail = joinLines(
      `the cell failed with ${result.error?.name ?? ""}: ${result.error?.message.slice(0, 1000) ?? ""}`,
    );
    super({ code: "cell_failed", detail, hint: "see this error's result for the traceback and outputs" });
    this.result = result;
  }
}
