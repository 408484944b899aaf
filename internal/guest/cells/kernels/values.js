// Turns a value into a result, whose JSON every parser reads exactly.
"use strict";
const util = require("node:util");

const TABLE = "application/vnd.paddock.table+json";
const [MAX_ROWS, MAX_COLUMNS, MAX_DEPTH, MAX_ITEMS] = [1000, 200, 40, 10_000];
const SIGNATURES = { "image/png": "89504e470d0a1a0a", "image/jpeg": "ffd8ff", "application/pdf": "255044462d" };

/**
 * Gives a string for whatever a JSON number could not say exactly, and for what JSON does not have.
 * @param {any} value
 * @param {{room: number}} budget
 * @param {unknown[]} parents
 * @returns {unknown}
 */
function plain(value, budget, parents = []) {
  if (budget.room-- < 0) throw new RangeError("it is too large");
  if (value === undefined || value === null) return null;
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value !== "object") return util.inspect(value);
  if (parents.includes(value) || parents.length > MAX_DEPTH) return "…";
  const within = (/** @type {unknown} */ item) => plain(item, budget, [...parents, value]);
  if (value instanceof Uint8Array) return "\\x" + Buffer.from(value).toString("hex");
  if (typeof value.toJSON === "function") return within(value.toJSON());
  if (Array.isArray(value) || value instanceof Set) return Array.from(value, within);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return Object.fromEntries(entries.map(([key, item]) => [String(key), within(item)]));
}

/** @param {unknown} value */
function isRecord(value) {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** @param {Record<string, unknown>[]} records */
function tableOf(records) {
  const head = records.slice(0, MAX_ROWS);
  const names = [...new Set(head.flatMap(Object.keys))];
  const columns = names.slice(0, MAX_COLUMNS).map((name) => {
    const types = new Set(head.filter((record) => record[name] != null).map((record) => typeof record[name]));
    return { name, type: [...types].join(" | ") };
  });
  const budget = { room: 100 * MAX_ITEMS };
  const rows = head.map((record) => columns.map(({ name }) => plain(record[name], budget)));
  const truncated = records.length > MAX_ROWS || names.length > MAX_COLUMNS;
  return { columns, rows, total_rows: records.length, truncated };
}

/** @param {() => unknown} read */
function attempt(read) {
  try {
    return read();
  } catch {
    return undefined; // the value's other forms are still worth having
  }
}

/** @param {any} value */
exports.bundleOf = function bundleOf(value) {
  /** @type {Record<string, unknown>} */
  const bundle = { "text/plain": attempt(() => util.inspect(value, { depth: 4 })) ?? "[it cannot be shown]" };
  attempt(() => {
    if (value instanceof Uint8Array) {
      const start = Buffer.from(value.subarray(0, 8)).toString("hex");
      const kind = Object.entries(SIGNATURES).find(([, signature]) => start.startsWith(signature));
      if (kind) bundle[kind[0]] = Buffer.from(value).toString("base64");
    } else if (typeof value === "string" && /^\s*(<\?xml[^>]*>\s*)?<svg[\s>]/.test(value)) {
      bundle["image/svg+xml"] = value;
    } else if (isRecord(value) && Object.keys(value).some((key) => /^(text|image|application)\/[\w.+-]+$/.test(key))) {
      for (const [kind, form] of Object.entries(value)) {
        bundle[kind] = form instanceof Uint8Array ? Buffer.from(form).toString("base64") : plain(form, { room: 1e6 });
      }
    } else if (isRecord(value) || Array.isArray(value)) {
      if (value.length > 0 && value.every?.(isRecord)) bundle[TABLE] = attempt(() => tableOf(value));
      bundle["application/json"] = plain(value, { room: MAX_ITEMS });
    }
  });
  return bundle;
};
