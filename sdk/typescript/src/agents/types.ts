import type { Tokens } from "../metering.js";
import type { CallOptions, Duration, ListOptions, OneOf, Ordered } from "../options.js";
import type { Permission, TurnEvent } from "./events.js";

/** Chooses a coding agent. */
export interface AgentSettings {
  /** A name from `client.harnesses()`, or `acp:COMMAND` for any program that speaks ACP. */
  harness?: string;
  /** As the harness names it, or PROVIDER/MODEL for one that has several providers. The default is the harness's own. */
  model?: string;
  /** Where the model's API is, in place of its provider's. */
  baseUrl?: string;
  /** Tools for the agent. */
  mcpServers?: readonly McpServer[];
}

/** An MCP server for an agent to use. It has a URL or a command. */
export interface McpServer {
  name: string;
  /** Of one that speaks HTTP. */
  url?: string;
  /** A line of shell that starts one in the sandbox. */
  command?: string;
}

/** An entry of the catalogue of coding agents. */
export interface Harness {
  name: string;
  title: string;
  /** What is installed, with its version. It is empty if the template must have the program. */
  packages: string[];
  command: string;
  default: boolean;
  /** Paddock's own tests run it. */
  tested: boolean;
  /** What stands in the way of using it, or of keeping its key outside the sandbox. */
  limit?: string;
  providers: Provider[];
}

/** A service that has models. */
export interface Provider {
  name: string;
  /** The name of the secret with its key, and of the variable that gets the placeholder. */
  secret: string;
  url: string;
}

/** The agent's settings default to those of the session's last turn, and else to the sandbox's. */
export interface PromptOptions extends CallOptions, AgentSettings {
  /** The conversation to go on with, or to begin. The default is `main`. */
  session?: string;
  /** Your own ID for the turn. A prompt that is repeated under it returns the same turn, and never runs again. */
  turn?: string;
  /** Where a new session works. The default is the sandbox's repository, or else its usual folder. */
  cwd?: string;
  /** How long it may run, not counting pauses. The default is a day. */
  timeout?: Duration;
  /** How the agent's requests to use a tool are answered. The default is `allow`, and `ask` waits for `approve` or `deny`. */
  permissions?: "allow" | "ask" | "deny";
}

/** The last five are ends. `waiting` is for a person's answer. */
export type TurnState = "queued" | "running" | "waiting" | "completed" | "failed" | "cancelled" | "timed_out" | "lost";

/** The record of one prompt, and of all that the agent does about it. */
export interface TurnInfo {
  id: string;
  sandbox: string;
  session: string;
  /** Counts the session's turns, in the sandbox and its kin. */
  number: number;
  /** The ID that its caller gave it. */
  name?: string;
  /** The turn that it went on from, which after a rewind is not the one before. */
  previous?: string;
  harness: string;
  model?: string;
  /** Its start. The first event has all of it. */
  prompt: string;
  state: TurnState;
  /** As the agent gave it. */
  stopReason?: OneOf<"end_turn" | "max_tokens" | "max_turn_requests" | "refusal" | "cancelled">;
  /** Why it did not complete. */
  error?: string;
  /** The agent's last message, up to 64 KiB. */
  reply: string;
  /** The requests that wait for an answer. */
  pending: Permission[];
  /** The first 1000 files that it changed, but for the harness's own, caches and those within `.git`. */
  files: ChangedFile[];
  moreFiles?: boolean;
  /** What the gateway counted in the sandbox while it ran. */
  tokens: Tokens;
  /** Of all that the sandbox used while it ran, at the operator's prices. */
  cost: number;
  /** The snapshot of the files that it began with. It is absent for the template's. */
  before?: string;
  /** The snapshot of the machine and the conversation at its end. */
  checkpoint?: string;
  /** Why it has no checkpoint or list of files, where it should. */
  unsaved?: string;
  /** The number of its newest event. */
  events: number;
  traceId: string;
  createdAt: Date;
  startedAt: Date | null;
  endedAt: Date | null;
}

export interface ChangedFile {
  path: string;
  type: "added" | "changed" | "removed";
}

/** A turn or its record; its ID, or the one that its caller gave it; its number; or `"last"`. */
export type TurnRef = { id: string } | OneOf<"last"> | number;

export interface TurnFilter extends ListOptions, Ordered {
  /** A name, or an ID that may be a deleted sandbox's. */
  sandbox?: string;
  session?: string;
  /** Keeps to those that are queued, running or waiting. */
  unended?: boolean;
}

export interface TurnWaitOptions extends CallOptions {
  /** Gets each event, from the first. A promise that it returns is awaited. */
  onEvent?: (event: TurnEvent) => unknown;
}

export interface AnswerOptions extends CallOptions {
  /** The ID of a `Permission`. The default is the oldest that waits. */
  request?: string;
  /** Has the agent remember the answer, if it offers to. */
  always?: boolean;
}
