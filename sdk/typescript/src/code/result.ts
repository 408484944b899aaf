import { type Bytes, toBase64 } from "../bytes.js";
import {
  display,
  framedHtml,
  imageHtml,
  inspect,
  type MimeBundle,
  paragraphs,
  tableHtml,
  textHtml,
} from "../display.js";
import { PaddockError } from "../errors.js";
import type { CellInfo, Chart, ResultForms, Table } from "../models.js";
import type { CellReply } from "./types.js";

export interface Result extends ResultForms {}

/** Something that a cell gave or displayed, in each form that it has. */
export class Result {
  /** @internal */
  constructor(forms: ResultForms) {
    Object.assign(this, forms);
  }

  /** Its text, safe to print. */
  toString(): string {
    const image = this.png ?? this.jpeg;
    return paragraphs(this.markdown ?? this.text, image && `[an image of ${image.length} bytes]`);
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

/** Takes the outputs off a reply. */
export function infoOf({ stdout: _out, stderr: _err, results: _results, ...info }: CellReply): CellInfo {
  return info;
}

export interface CellResult extends CellInfo {}

/** How a cell ended, and all that it gave. */
export class CellResult {
  readonly stdout: string;
  readonly stderr: string;
  /** Each thing that it displayed, and its value. */
  readonly results: Result[];

  /** @internal */
  constructor(reply: CellReply) {
    Object.assign(this, infoOf(reply));
    this.stdout = reply.stdout;
    this.stderr = reply.stderr;
    this.results = reply.results.map((forms) => new Result(forms));
  }

  /** Whether it ended with no error. */
  get ok(): boolean {
    return this.error === null;
  }

  /** The value of its last expression, if it has one. */
  get value(): Result | undefined {
    return this.results.find((result) => result.main);
  }

  /** That value as text. */
  get text(): string | undefined {
    return this.value?.text;
  }

  /** Each PNG among its results. */
  get images(): Bytes[] {
    return this.results.flatMap(({ png }) => (png ? [png] : []));
  }

  /** Each table among its results. */
  get tables(): Table[] {
    return this.results.flatMap(({ table }) => table ?? []);
  }

  /** The data of each chart among its results. */
  get charts(): Chart[] {
    return this.results.flatMap(({ charts }) => charts ?? []);
  }

  /** Throws a `CellFailedError` if it failed. */
  check(): this {
    if (!this.ok) throw new CellFailedError(this);
    return this;
  }

  /** Its outputs, and its traceback if it failed, safe to print. */
  toString(): string {
    return paragraphs(this.stdout, this.stderr, ...this.results.map(String), this.#ending());
  }

  [inspect](): string {
    return this.toString() || "[no output]";
  }

  [display](): MimeBundle {
    const html = [
      textHtml(this.stdout),
      textHtml(this.stderr),
      ...this.results.map(resultHtml),
      textHtml(this.#ending()),
    ];
    return { "text/plain": this.toString(), "text/html": html.join("") };
  }

  #ending(): string {
    const { error } = this;
    return paragraphs(
      this.truncated && "[truncated]",
      error !== null && (error.traceback || `${error.name}: ${error.message}`),
      this.notice,
    );
  }
}

/** A cell failed, and the caller asked for `check`. */
export class CellFailedError extends PaddockError {
  override name = "CellFailedError";
  readonly result: CellResult;

  constructor(result: CellResult) {
    const detail = paragraphs(
      `the cell failed with ${result.error?.name ?? ""}: ${result.error?.message.slice(0, 1000) ?? ""}`,
    );
    super({ code: "cell_failed", detail, hint: "its traceback and outputs are in this error's result" });
    this.result = result;
  }
}
