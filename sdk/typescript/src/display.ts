// Formats results for terminals and notebooks. Everything that a sandbox wrote is treated as hostile, so it is never
// allowed to run a script or send a control sequence.
import { toBase64 } from "./bytes.js";
import type { Table } from "./models.js";

/** The method that `console.log` calls in Node and Deno. */
export const inspect: unique symbol = Symbol.for("nodejs.util.inspect.custom");
/** The method that Deno's notebooks call. */
export const display: unique symbol = Symbol.for("Jupyter.display");

/** The formats of one value, keyed by media type. */
export type MimeBundle = Record<string, string>;

/* eslint-disable no-control-regex -- these patterns exist to remove control characters */
const colorCode = /\x1b\[[\d;]*m/g;
const controlCharacter = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;
/* eslint-enable no-control-regex */

/** Removes color codes, and escapes every other character that a terminal would interpret. */
export function printable(text: string): string {
  return text
    .replace(colorCode, "")
    .replaceAll("\r\n", "\n")
    .replace(controlCharacter, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Joins the non-empty parts with newlines, and makes the text safe to print. */
export function joinLines(...parts: (string | false | undefined)[]): string {
  return printable(parts.flatMap((part) => (part ? [part.replace(/\r?\n$/, "")] : [])).join("\n"));
}

function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function textHtml(text: string): string {
  return text && `<pre>${escape(printable(text))}</pre>`;
}

/** Returns an img element. Inside such an element, an SVG can neither run scripts nor make requests. */
export function imageHtml(type: string, content: Uint8Array): string {
  return `<img src="data:${type};base64,${toBase64(content)}">`;
}

/** Puts untrusted HTML in a frame that can neither run scripts nor make requests. */
export function framedHtml(html: string): string {
  const directives = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
  const policy = `<meta http-equiv="Content-Security-Policy" content="${directives}">`;
  return `<iframe sandbox="" style="width:100%;height:24em;border:0" srcdoc="${escape(policy + html)}"></iframe>`;
}

function rowHtml(tag: "th" | "td", values: unknown[] | null): string {
  const cells = (values ?? []).map((value) => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return `<${tag}>${escape(text)}</${tag}>`;
  });
  return `<tr>${cells.join("")}</tr>`;
}

export function tableHtml({ columns, rows, totalRows, truncated }: Table): string {
  const shown = rows.slice(0, 60);
  const names = columns.map((column) => column.name);
  const head = rowHtml("th", names);
  const body = shown.map((values) => rowHtml("td", values)).join("");
  const more = truncated || shown.length < rows.length ? `${shown.length} of ${totalRows ?? "more"} rows` : "";
  return `<table><thead>${head}</thead><tbody>${body}</tbody></table>${textHtml(more)}`;
}
