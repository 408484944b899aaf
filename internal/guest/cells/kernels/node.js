// The JavaScript and TypeScript kernel. V8's own REPL mode gives top-level await and redeclaration.
"use strict";
const fs = require("node:fs");
const { Session } = require("node:inspector");
const util = require("node:util");
const { Worker } = require("node:worker_threads");
const { compiler } = require("./compile.js");
const { provideModules } = require("./modules.js");
const { reseed } = require("./random.js");
const { bundleOf } = require("./values.js");

const MESSAGES = 4;
const ACKS = 5;
const INTERRUPTED = Symbol("interrupted");

/** @typedef {{code: string, env: Record<string, string | null>, reseed: boolean}} Request */

/** @param {Record<string, unknown>} message */
function send(message) {
  const line = Buffer.from(JSON.stringify(message) + "\n");
  for (let done = 0; done < line.length; ) done += fs.writeSync(MESSAGES, line, done);
  if (message.result) fs.readSync(ACKS, Buffer.alloc(1));
}

/** @param {unknown} thrown */
function describe(thrown) {
  if (thrown === INTERRUPTED) return { name: "Interrupted", message: "", traceback: "" };
  if (!util.types.isNativeError(thrown) && !(thrown instanceof Error)) {
    const message = typeof thrown === "string" ? thrown : util.inspect(thrown);
    return { name: "Error", message, traceback: "Uncaught " + message };
  }
  const ours = /^\s+at .*(\/dev\/paddock\/|node:inspector|node:internal|node:events|\[eval\]|new Promise \(<anonymous>\)$)/;
  const lines = util.inspect(thrown).split("\n");
  const traceback = lines.map((line) => (ours.test(line) ? (line.endsWith("{") ? "{" : "") : line)).filter(Boolean);
  return { name: String(thrown.name), message: String(thrown.message), traceback: traceback.join("\n") };
}

const session = new Session();
const RECEIVE = "paddock.receive";

/**
 * Runs code and returns its value, or throws what it threw.
 * @param {string} expression
 * @returns {Promise<unknown>}
 */
function evaluate(expression) {
  return new Promise((resolve, reject) => {
    const options = { expression, replMode: true, objectGroup: "cell" };
    session.post("Runtime.evaluate", options, (error, /** @type {any} */ reply) => {
      if (error) return reject(INTERRUPTED);
      // The inspector only describes a value, but it can pass one to a function.
      Reflect.set(globalThis, Symbol.for(RECEIVE), reply.exceptionDetails ? reject : resolve);
      const { objectId, value, unserializableValue } = reply.exceptionDetails?.exception ?? reply.result;
      session.post("Runtime.evaluate", { expression: "globalThis", objectGroup: "cell" }, (_, global) => {
        session.post("Runtime.callFunctionOn", {
          objectId: global.result.objectId,
          functionDeclaration: `function (value) { this[Symbol.for("${RECEIVE}")](value) }`,
          arguments: [{ objectId, value, unserializableValue }],
        });
        session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
      });
    });
  });
}

/**
 * @param {string} language
 * @param {import("./modules.js").Import} load
 */
exports.serve = function serve(language, load) {
  const compile = compiler(language, provideModules(load));
  /** @type {((error: unknown) => void) | undefined} */
  let abandon;
  let count = 0;

  /** @param {Request} request */
  async function run(request) {
    for (const [name, value] of Object.entries(request.env)) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
    if (request.reseed) reseed();
    /** @type {ReturnType<typeof describe> | undefined} */
    let error;
    try {
      const value = await new Promise((resolve, reject) => {
        abandon = reject;
        const code = `${compile(request.code)}\n//# sourceURL=cell-${++count}`;
        // In a turn of its own, which is all that an interrupt cuts short.
        setImmediate(() => evaluate(code).then(resolve, reject));
      });
      if (value !== undefined) send({ result: bundleOf(value), main: true });
    } catch (thrown) {
      error = describe(thrown);
    }
    abandon = undefined;
    setImmediate(() => send({ end: true, error })); // after any word of a promise that was left rejected
  }

  /** @param {unknown[]} values */
  const display = (...values) => values.forEach((value) => send({ result: bundleOf(value) }));
  Object.assign(globalThis, { display });
  for (const stream of [process.stdout, process.stderr]) Reflect.get(stream, "_handle")?.setBlocking?.(true);
  process.execArgv.length = 0; // or a forked process would start another kernel
  process.on("SIGINT", () => {});
  process.on("unhandledRejection", (thrown) => console.error("Unhandled rejection:", describe(thrown).traceback));
  process.on("uncaughtException", (thrown) => (abandon ? abandon(thrown) : console.error(describe(thrown).traceback)));
  session.connect();

  const answered = new Int32Array(new SharedArrayBuffer(4));
  const reader = new Worker(__dirname + "/reader.js", { workerData: answered, execArgv: [] });
  reader.on("online", () => send({ end: true }));
  reader.on("message", (/** @type {string} */ line) => {
    if (line) return void run(JSON.parse(line));
    Atomics.add(answered, 0, 1);
    Atomics.notify(answered, 0);
    abandon?.(INTERRUPTED);
  });
};
