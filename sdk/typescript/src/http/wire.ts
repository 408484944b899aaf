// Converts between the API's snake_case JSON and the SDK's camelCase objects, which have dates and bytes. Fields are
// told apart by name alone. A test checks the conversion against every schema of the API.
import { fromBase64, wellFormed } from "../bytes.js";
import { invalidRequest } from "../errors.js";
import { binaryFields, mapFields, opaqueFields, renamedFields, timeFields } from "./fields.js";

/** A field becomes a Date only if all of its text is a timestamp, because a template's `start` is a script. */
const timestamp = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

/** The suffix also covers the times that a newer server adds. */
function isTimeField(name: string): boolean {
  return timeFields.has(name) || name.endsWith("_at");
}

function mapObject(value: object, convert: (key: string, value: unknown) => [string, unknown]): unknown {
  return Object.fromEntries(Object.entries(value).map(([key, item]) => convert(key, item)));
}

function camelCase(name: string): string {
  return renamedFields.get(name) ?? name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Converts parsed JSON to the SDK's form. `name` is the API's name for the field that holds the value. */
export function fromWire(value: unknown, name = ""): unknown {
  if (opaqueFields.has(name)) return value;
  if (typeof value === "string") {
    if (binaryFields.has(name)) return fromBase64(value);
    return isTimeField(name) && timestamp.test(value) ? new Date(value) : value;
  }
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => fromWire(item));

  if (mapFields.has(name)) return mapObject(value, (key, item) => [key, fromWire(item)]);
  return mapObject(value, (key, item) => [camelCase(key), fromWire(item, key)]);
}

/** Converts a request to the API's form. `name` is the SDK's name for the field that holds the value. */
export function toWire(value: unknown, name = ""): unknown {
  if (typeof value === "string") return wellFormed(value);
  // JSON would encode the number as null, which the server treats as an omitted field.
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw invalidRequest(`${name} is ${value}`, "pass a finite number");
  }
  if (typeof value !== "object" || value === null) return value;

  const wireName = snakeCase(name);
  if (opaqueFields.has(wireName)) return value;
  if (Array.isArray(value)) return value.map((item) => toWire(item));
  if (Symbol.iterator in value) {
    throw invalidRequest(`${name} is a collection that JSON cannot hold`, "pass a plain object or an array");
  }

  if (mapFields.has(wireName)) return mapObject(value, (key, item) => [wellFormed(key), toWire(item)]);
  return mapObject(value, (key, item) => [snakeCase(key), toWire(item, key)]);
}
