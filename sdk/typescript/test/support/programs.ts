import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { Client } from "@paddock-run/sdk";
import { given, scratch } from "./setup.js";

/** Runs a TypeScript program in a new folder, as a team of its own, and checks that it leaves no sandbox or snapshot. */
export async function runProgram(
  file: string,
  args: string[] = [],
  extra: Record<string, string> = {},
): Promise<{ stdout: string; cwd: string }> {
  const operator = new Client();
  const team = await operator.teams.create(`team-${crypto.randomUUID()}`);
  const [{ url }, { secret: apiKey }, cwd] = [
    operator.endpoint(),
    await operator.keys.create({ team: team.id }),
    scratch(),
  ];
  const env = {
    PATH: process.env.PATH,
    TMPDIR: process.env.TMPDIR,
    PADDOCK_URL: url,
    PADDOCK_API_KEY: apiKey,
    ...extra,
  };
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["--import", given("TEST_TSX"), resolve(file), ...args],
    { cwd, env },
  );
  const client = new Client({ url, apiKey });
  assert.deepEqual([await client.sandboxes.list(), await client.snapshots.list()], [[], []]);
  return { stdout, cwd };
}
