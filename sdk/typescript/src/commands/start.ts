import { toBase64, toBytes } from "../bytes.js";
import type { Transport } from "../http/transport.js";
import { Command } from "./command.js";
import { CommandResult } from "./result.js";
import type { CommandLine, CommandReply, RunOptions, StartOptions } from "./types.js";

/** Converts a command line to the fields of a request. */
export function lineFields(line: CommandLine | undefined): object {
  return typeof line === "string" ? { script: line } : { argv: line };
}

function request(line: CommandLine | undefined, { stdin, signal: _, ...options }: StartOptions): object {
  return {
    ...options,
    ...lineFields(line),
    stdinBase64: stdin === undefined ? undefined : toBase64(toBytes(stdin)),
    encoding: "base64",
  };
}

export async function startCommand(
  transport: Transport,
  sandboxPath: string,
  line: CommandLine | undefined,
  options: StartOptions,
): Promise<Command> {
  const json = { ...request(line, options), wait: false, maxOutput: 0 };
  const { id } = await transport.json<CommandReply>({
    method: "POST",
    path: `${sandboxPath}/commands`,
    json,
    signal: options.signal,
  });
  return new Command(transport, sandboxPath, id, toBytes(options.stdin ?? "").length);
}

export async function runCommand(
  transport: Transport,
  sandboxPath: string,
  line: CommandLine,
  options: RunOptions,
): Promise<CommandResult> {
  const { onStdout, onStderr, check, maxOutput, ...start } = options;
  if (onStdout ?? onStderr) return (await startCommand(transport, sandboxPath, line, start)).wait(options);
  const json = { ...request(line, start), wait: true, maxOutput };
  const result = new CommandResult(
    await transport.json<CommandReply>({
      method: "POST",
      path: `${sandboxPath}/commands`,
      json,
      signal: options.signal,
    }),
  );
  return check ? result.check() : result;
}
