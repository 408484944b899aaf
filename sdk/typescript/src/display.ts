// All that a sandbox wrote is hostile to a notebook or a terminal, so nothing here lets it act.
import { toBase64 } from "./bytes.js";
import type { Table } from "./models.js";

/** The method that Node's and Deno's `console.log` call. */
export const inspect: unique symbol = Symbol.for("nodejs.util.inspect.custom");
/** The method that Deno's notebooks call. */
export const display: unique symbol = Symbol.for("Jupyter.display");

/** Forms of one thing, by their media types. */
export type MimeBundle = Record<string, string>;

/* eslint-disable no-control-regex -- they are what is taken out */
const colour = /\x1b\[[\d;]*m/g;
const control = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
/* eslint-enable no-control-regex */

/** Drops colours, and spells out any other character that a terminal would obey. */
export function printable(text: string): string {
  return text
    .replace(colour, "")
    .replaceAll("\r\n", "\n")
    .replace(control, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Joins the parts that have any text, each on lines of its own. */
export function paragraphs(...parts: (string | false | undefined)[]): string {
  return printable(parts.flatMap((part) => (part ? [part.replace(/\r?\n$/, "")] : [])).join("\n"));
}

function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function textHtml(text: string): string {
  return text && `<pre>${escape(printable(text))}</pre>`;
}

/** As an image, SVG runs no script and loads nothing. */
export function imageHtml(type: string, content: Uint8Array): string {
  return `<img src="data:${type};base64,${toBase64(content)}">`;
}

export function framedHtml(html: string): string {
  const policy = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">`;
  return `<iframe sandbox="" style="width:100%;height:24em;border:0" srcdoc="${escape(policy + html)}"></iframe>`;
}

export function tableHtml({ columns, rows, totalRows, truncated }: Table): string {
  const shown = rows.slice(0, 60);
  const row = (tag: string, values: unknown[] | null): string =>
    `<tr>${(values ?? []).map((value) => `<${tag}>${escape(typeof value === "string" ? value : JSON.stringify(value))}</${tag}>`).join("")}</tr>`;
  const head = row(
    "th",
    columns.map((column) => column.name),
  );
  const more = truncated || shown.length < rows.length ? `${shown.length} of ${totalRows ?? "more"} rows` : "";
  return `<table><thead>${head}</thead><tbody>${shown.map((values) => row("td", values)).join("")}</tbody></table>${textHtml(more)}`;
}
