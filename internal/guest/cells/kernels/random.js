// V8 and OpenSSL cannot be reseeded from JavaScript, so in a clone the common functions read from Linux.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");

/** @type {number | undefined} */
let source;
const pool = new Uint32Array(4096);
let used = pool.length;

/**
 * @template {NodeJS.ArrayBufferView | ArrayBuffer} T
 * @param {T} target
 */
function fill(target, offset = 0, /** @type {number | undefined} */ size = undefined) {
  const unit = Number(Reflect.get(target, "BYTES_PER_ELEMENT") ?? 1);
  const whole = ArrayBuffer.isView(target)
    ? Buffer.from(target.buffer, target.byteOffset, target.byteLength)
    : Buffer.from(target);
  const part = whole.subarray(offset * unit, size === undefined ? undefined : (offset + size) * unit);
  source ??= fs.openSync("/dev/urandom", "r");
  for (let done = 0; done < part.length; ) done += fs.readSync(source, part, done, part.length - done, null);
  return target;
}

function random() {
  if (used === pool.length) [used] = [0, fill(pool)];
  return ((pool[used++] >>> 5) * 2 ** 26 + (pool[used++] >>> 6)) / 2 ** 53;
}

function randomUUID() {
  const bytes = fill(Buffer.alloc(16));
  [bytes[6], bytes[8]] = [(bytes[6] & 0x0f) | 0x40, (bytes[8] & 0x3f) | 0x80];
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/**
 * @param {number} from
 * @param {number} [to]
 */
function randomInt(from, to) {
  if (to === undefined) [from, to] = [0, from];
  const range = to - from;
  if (!Number.isSafeInteger(range) || range < 1 || range > 2 ** 48) throw new RangeError("the range is wrong");
  for (;;) {
    const drawn = fill(Buffer.alloc(6)).readUIntBE(0, 6);
    if (drawn < 2 ** 48 - (2 ** 48 % range)) return from + (drawn % range);
  }
}

/** @param {(...args: any[]) => unknown} draw */
function orWithCallback(draw) {
  return (/** @type {any[]} */ ...args) => {
    if (typeof args.at(-1) !== "function") return draw(...args);
    process.nextTick(args.pop(), null, draw(...args));
  };
}

exports.reseed = function reseed() {
  used = pool.length;
  Math.random = random;
  Object.assign(crypto, {
    randomBytes: orWithCallback((size) => fill(Buffer.alloc(size))),
    randomFill: orWithCallback(fill),
    randomFillSync: fill,
    randomInt: orWithCallback(randomInt),
    randomUUID,
  });
  Object.assign(crypto.webcrypto, { getRandomValues: fill, randomUUID });
  syncBuiltinESMExports();
};
