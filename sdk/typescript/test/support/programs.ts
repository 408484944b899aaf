import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { Client } from "@paddock-run/sdk";
import { requiredEnv, scratch } from "./setup.js";

/** Runs a TypeScript program in a new directory under a new team, and checks that it leaves no sandbox or snapshot. */
export async function runProgram(
  file: string,
  args: string[] = [],
  extra: Record<string, string> = {},
): Promise<{ stdout: string; cwd: string }> {
  const operator = new Client();
  const team = await operator.teams.create(`team-${crypto.randomUUID()}`);
  const { url } = operator.endpoint();
  const { secret: apiKey } = await operator.keys.create({ team: team.id });
  const cwd = scratch();
  const env = {
    PATH: process.env.PATH,
    TMPDIR: process.env.TMPDIR,
    PADDOCK_URL: url,
    PADDOCK_API_KEY: apiKey,
    ...extra,
  };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import", requiredEnv("TEST_TSX"), resolve(file), ...args],
    { cwd, env },
  );
  const client = new Client({ url, apiKey });
  assert.deepEqual([await client.sandboxes.list(), await client.snapshots.list()], [[], []]);
  return { stdout, cwd };
}
