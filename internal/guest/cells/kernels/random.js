// Keeps the clones of a sandbox from generating the same random numbers. JavaScript cannot reseed V8 or OpenSSL, so
// in a clone the common functions are replaced by versions that read from /dev/urandom.
"use strict";
const crypto = require("node:crypto");
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");

/** @type {number | undefined} */
let urandomFD;

// Math.random takes its bits from this pool, so that it does not make a system call each time.
const pool = new Uint32Array(4096);
let poolUsed = pool.length;

/**
 * Replaces crypto.randomFillSync. `offset` and `size` are in elements of `target`.
 * @template {NodeJS.ArrayBufferView | ArrayBuffer} T
 * @param {T} target
 */
function randomFill(target, offset = 0, /** @type {number | undefined} */ size = undefined) {
  const elementSize = Number(Reflect.get(target, "BYTES_PER_ELEMENT") ?? 1);
  const bytes = ArrayBuffer.isView(target)
    ? Buffer.from(target.buffer, target.byteOffset, target.byteLength)
    : Buffer.from(target);
  const part = bytes.subarray(offset * elementSize, size === undefined ? undefined : (offset + size) * elementSize);

  urandomFD ??= fs.openSync("/dev/urandom", "r");
  let filled = 0;
  while (filled < part.length) filled += fs.readSync(urandomFD, part, filled, part.length - filled, null);
  return target;
}

/** @param {number} size */
function randomBytes(size) {
  return randomFill(Buffer.alloc(size));
}

/** Replaces Math.random, with the 53 random bits that a double can hold. */
function random() {
  if (poolUsed === pool.length) {
    randomFill(pool);
    poolUsed = 0;
  }
  const high27 = pool[poolUsed++] >>> 5;
  const low26 = pool[poolUsed++] >>> 6;
  return (high27 * 2 ** 26 + low26) / 2 ** 53;
}

function randomUUID() {
  const bytes = randomBytes(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40; // Version 4.
  bytes[8] = (bytes[8] & 0x3f) | 0x80; // The variant.
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/**
 * Replaces crypto.randomInt. With one argument, that argument is the maximum.
 * @param {number} min
 * @param {number} [max]
 */
function randomInt(min, max) {
  if (max === undefined) {
    max = min;
    min = 0;
  }
  const range = max - min;
  if (!Number.isSafeInteger(range) || range < 1 || range > 2 ** 48) {
    throw new RangeError("max - min must be an integer from 1 to 2 ** 48");
  }

  // Numbers from this limit up are drawn again, because they would make the low results more likely.
  const limit = 2 ** 48 - (2 ** 48 % range);
  for (;;) {
    const drawn = randomBytes(6).readUIntBE(0, 6);
    if (drawn < limit) return min + (drawn % range);
  }
}

/**
 * Lets a synchronous function also take a callback as its last argument, as Node's own functions do.
 * @param {(...args: any[]) => unknown} generate
 */
function withOptionalCallback(generate) {
  return (/** @type {any[]} */ ...args) => {
    if (typeof args.at(-1) !== "function") return generate(...args);
    const callback = args.pop();
    process.nextTick(callback, null, generate(...args));
  };
}

/** Switches to the replacements, and discards any random bits that the clone shares with its original. */
exports.reseed = function reseed() {
  poolUsed = pool.length;
  Math.random = random;
  Object.assign(crypto, {
    randomBytes: withOptionalCallback(randomBytes),
    randomFill: withOptionalCallback(randomFill),
    randomFillSync: randomFill,
    randomInt: withOptionalCallback(randomInt),
    randomUUID,
  });
  Object.assign(crypto.webcrypto, { getRandomValues: randomFill, randomUUID });
  syncBuiltinESMExports();
};
