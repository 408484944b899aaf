import { toBytes } from "../bytes.js";
import { invalid } from "../errors.js";

type Value = string | number | boolean | Date | Uint8Array;

/** An array repeats its name, and undefined is left out. */
export type Query = Record<string, Value | readonly Value[] | undefined>;

function escape(text: string | Uint8Array): string {
  return Array.from(toBytes(text), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w.~-]/.test(character) ? character : `%${byte.toString(16).padStart(2, "0")}`;
  }).join("");
}

/** Makes a user's text one step of a path, with its slash. */
export function step(text: string): string {
  if (typeof text !== "string") throw invalid(`an ID or name is ${typeof text}`, "pass it as a string");
  // fetch resolves dots even if they are escaped, and an empty step names the list. With a space they name nothing.
  return `/${escape(/^\.{0,2}$/.test(text) ? ` ${text}` : text)}`;
}

export function queryText(query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => {
      const text = value instanceof Date ? value.toISOString() : ArrayBuffer.isView(value) ? value : String(value);
      return `${escape(name)}=${escape(text)}`;
    }),
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}
