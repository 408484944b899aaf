// The API speaks snake_case JSON, and the SDK camelCase with dates and bytes. Fields are told apart by
// their names, and a test holds these rules to every schema of the API.
import { fromBase64, wellFormed } from "../bytes.js";
import { invalid } from "../errors.js";

/** Maps whose keys are the user's. Their values are converted like any other. */
const maps = new Set(["args", "content", "contexts", "counts", "env", "labels", "presets", "registries", "warm"]);
/** JSON that is not the API's own, and is left as it is. */
const opaque = new Set(["details", "extra", "input", "input_schema", "json", "rows"]);
const binary = new Set(["data_base64", "jpeg", "path_base64", "pdf", "png"]);
/** Fields whose names tell of an encoding that the SDK has undone. */
const renamed = new Map([
  ["data_base64", "bytes"],
  ["path_base64", "rawPath"],
]);
const timeName = /^(\w+_at|at|from|start|time)$/;
/** The whole of a text, since a template's `start` is a script. */
const timeForm = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

function mapObject(value: object, convert: (key: string, value: unknown) => [string, unknown]): unknown {
  return Object.fromEntries(Object.entries(value).map(([key, item]) => convert(key, item)));
}

export function camelCase(name: string): string {
  return renamed.get(name) ?? name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

export function fromWire(value: unknown, name = ""): unknown {
  if (opaque.has(name)) return value;
  if (typeof value === "string") {
    if (binary.has(name)) return fromBase64(value);
    return timeName.test(name) && timeForm.test(value) ? new Date(value) : value;
  }
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => fromWire(item));
  return mapObject(value, (key, item) =>
    maps.has(name) ? [key, fromWire(item)] : [camelCase(key), fromWire(item, key)],
  );
}

export function toWire(value: unknown, name = ""): unknown {
  if (typeof value === "string") return wellFormed(value);
  // JSON would make it null, which means "leave it out".
  if (typeof value === "number" && !Number.isFinite(value))
    throw invalid(`${name} is ${value}`, "pass a finite number");
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => toWire(item));
  if (Symbol.iterator in value)
    throw invalid(`${name} is a collection that JSON cannot hold`, "pass a plain object or an array");
  return mapObject(value, (key, item) =>
    maps.has(name)
      ? [wellFormed(key), toWire(item)]
      : [key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`), toWire(item, key)],
  );
}
