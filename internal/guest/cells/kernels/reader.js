// Reads the Node kernel's requests, in a thread that a busy cell does not hold up.
"use strict";
const fs = require("node:fs");
const { Session } = require("node:inspector");
const { parentPort, workerData } = require("node:worker_threads");

const REQUESTS = 3;
/** How many interrupts the main thread has answered. @type {Int32Array} */
const answered = workerData;

// A cell that waits is abandoned by the main thread. One that keeps that busy is cut short from here.
function interrupt() {
  const before = Atomics.load(answered, 0);
  parentPort?.postMessage("");
  if (Atomics.wait(answered, 0, before, 200) !== "timed-out") return;
  const session = new Session();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution");
  Atomics.wait(answered, 0, before, 1500);
  session.disconnect();
}

const buffer = Buffer.alloc(1 << 16);
/** @type {Buffer[]} */
let parts = [];
for (let size; (size = fs.readSync(REQUESTS, buffer)) > 0; ) {
  let rest = buffer.subarray(0, size);
  for (let end; (end = rest.indexOf("\n")) >= 0; rest = rest.subarray(end + 1), parts = []) {
    const line = Buffer.concat([...parts, rest.subarray(0, end)]).toString();
    if (line) parentPort?.postMessage(line);
    else interrupt();
  }
  parts.push(Buffer.from(rest));
}
