import { toBytes } from "../bytes.js";
import { invalidRequest } from "../errors.js";

type Value = string | number | boolean | Date | Uint8Array;

/** Query parameters. An array repeats the parameter, and undefined omits it. */
export type Query = Record<string, Value | readonly Value[] | undefined>;

function escape(text: string | Uint8Array): string {
  return Array.from(toBytes(text), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w.~-]/.test(character) ? character : `%${byte.toString(16).padStart(2, "0")}`;
  }).join("");
}

/** Escapes an ID or name as one segment of a URL path, with its leading slash. */
export function pathSegment(text: string): string {
  if (typeof text !== "string") {
    throw invalidRequest(`an ID or name has the type ${typeof text}`, "pass it as a string");
  }
  // fetch resolves "." and ".." even when they are escaped, and an empty segment would address the whole collection. A
  // leading space turns each into a name that does not exist.
  return `/${escape(/^\.{0,2}$/.test(text) ? ` ${text}` : text)}`;
}

export function queryString(query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => {
      const text = value instanceof Date ? value.toISOString() : ArrayBuffer.isView(value) ? value : String(value);
      return `${escape(name)}=${escape(text)}`;
    }),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}
