// Helpers for every test, and access to the settings that the Go test in test/clients/typescript provides.
import assert from "node:assert/strict";
import { subscribe } from "node:diagnostics_channel";
import { appendFileSync, mkdtempSync } from "node:fs";
import type { ClientRequest } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { type Command, PaddockError } from "@paddock-run/sdk";

export function requiredEnv(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run these tests with make test-clients`);
}

/** Creates a directory that is removed along with the test's Paddock home. */
export function scratch(): string {
  return mkdtempSync(join(tmpdir(), "scratch-"));
}

/** Polls until `find` returns a truthy value. The test's own timeout turns a hang into an error. */
export async function until<T>(find: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (;;) {
    const found = await find();
    if (found) return found;
    await setTimeout(10);
  }
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

/** Reads a command's output until it matches the pattern, and returns that output. */
export async function outputUntil(command: Command, pattern: RegExp): Promise<string> {
  let seen = "";
  for await (const { text } of command) if (pattern.test((seen += text))) return seen;
  return assert.fail(`the command exited after ${JSON.stringify(seen)}`);
}

/** Asserts that a call fails with the given error class and code, and returns the error. */
export async function assertFails<E extends PaddockError>(
  call: Promise<unknown>,
  kind: new (...args: never[]) => E,
  code: string,
): Promise<E> {
  const error = await call.then(
    () => assert.fail(`the call did not fail with ${code}`),
    (reason: unknown) => reason,
  );
  assert.ok(error instanceof PaddockError && error instanceof kind, String(error));
  assert.equal(error.code, code, error.message);
  return error;
}

// Every successful request is logged, so that api.last.ts can check that the tests cover every operation.
function note(method: string, path: string): void {
  appendFileSync(requiredEnv("TEST_REACHED"), `${method} ${path.replace(/\?.*/, "")}\n`);
}

subscribe("undici:request:headers", (message) => {
  const { request, response } = message as {
    request: { method: string; path: string };
    response: { statusCode: number };
  };
  if (response.statusCode < 300) note(request.method, request.path);
});
subscribe("http.client.request.start", (message) => {
  const { request } = message as { request: ClientRequest };
  request.prependOnceListener("upgrade", () => note(request.method, request.path));
});
