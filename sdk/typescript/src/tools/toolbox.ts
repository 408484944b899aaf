import { Client } from "../client.js";
import { settle, unlessGone } from "../dispose.js";
import { invalid } from "../errors.js";
import { step } from "../http/address.js";
import { bodyOf } from "../http/body.js";
import type { CreateOptions, Tool, ToolResult } from "../models.js";
import type { CallOptions } from "../options.js";
import { Sandbox, type WithClient } from "../sandboxes/sandbox.js";
import { unlessAborted } from "../signals.js";
import * as anthropic from "./anthropic.js";
import * as chat from "./chat.js";
import * as responses from "./responses.js";
import type { Answered, ToolCall } from "./types.js";

/** A tool's definition in each vendor's format. */
export interface ToolFormats {
  anthropic: anthropic.AnthropicTool;
  "openai-chat": chat.ChatTool;
  "openai-responses": responses.ResponsesTool;
}

const definers: { [Format in keyof ToolFormats]: (tool: Tool) => ToolFormats[Format] } = {
  anthropic: anthropic.define,
  "openai-chat": chat.define,
  "openai-responses": responses.define,
};

/** Narrows the tools that a model is offered. A call to any other is refused. */
export interface ToolChoice {
  only?: readonly string[];
  /** Keeps to those that change nothing. */
  readOnly?: boolean;
}

/** With the options of the sandbox that it will make, whose template is by default `code`. */
export interface ToolboxOptions extends ToolChoice, WithClient, Omit<CreateOptions, "signal"> {}

export interface ToolCallOptions extends CallOptions {
  /** Kills the command, or interrupts the cell, if the signal aborts or the connection breaks first. */
  stopOnDisconnect?: boolean;
}

/** Text that is not JSON is sent as a JSON string, so that the server tells the model what is wrong with it. */
function encode(input: unknown): string {
  if (typeof input !== "string") return JSON.stringify(input ?? {});
  try {
    return JSON.stringify(JSON.parse(input.trim() || "{}"));
  } catch {
    return JSON.stringify(input);
  }
}

/** Gives a model a sandbox, as tools in its vendor's format. The server defines the tools and does their work. */
export class Toolbox implements AsyncDisposable {
  readonly #client: Client;
  readonly #choice: ToolChoice;
  readonly #source: Sandbox | CreateOptions;
  #made: Promise<Sandbox> | undefined;
  #tools: Tool[] | undefined;
  #forks: Sandbox[] = [];

  /** Works in a sandbox of yours, and never deletes it. */
  constructor(sandbox: Sandbox, choice?: ToolChoice);
  /** Makes a sandbox at its first call. */
  constructor(options?: ToolboxOptions);
  constructor(source: Sandbox | ToolboxOptions = {}, choice: ToolChoice = {}) {
    if (source instanceof Sandbox) {
      [this.#client, this.#choice, this.#source] = [source.client, choice, source];
    } else {
      const { client = new Client(), only, readOnly, ...create } = source;
      [this.#client, this.#choice] = [client, { only, readOnly }];
      this.#source = { ...create, template: create.template ?? (create.from ? undefined : "code") };
    }
  }

  /** The sandboxes that the model has made. `keep` saves one. */
  get forks(): readonly Sandbox[] {
    return this.#forks;
  }

  /** Returns its sandbox, and makes that if there is none yet. */
  async sandbox({ signal }: CallOptions = {}): Promise<Sandbox> {
    if (this.#source instanceof Sandbox) return this.#source;
    // The signal does not reach the create, so that close still learns of the sandbox.
    this.#made ??= this.#client.sandboxes.create(this.#source).catch((error: unknown) => {
      this.#made = undefined;
      throw error;
    });
    return unlessAborted(this.#made, signal);
  }

  /** Describes the tools that it offers. */
  async tools({ signal }: CallOptions = {}): Promise<Tool[]> {
    const all = (this.#tools ??= await this.#client.transport.list<Tool>("/v1/tools", {}, { signal }));
    const names = all.map(({ name }) => name);
    const { only = names, readOnly } = this.#choice;
    const unknown = only.find((name) => !names.includes(name));
    if (unknown !== undefined)
      throw invalid(`there is no tool ${JSON.stringify(unknown)}`, `choose from ${names.join(", ")}`);
    return structuredClone(all.filter((tool) => only.includes(tool.name) && (tool.readOnly || !readOnly)));
  }

  /** Returns what a request to the model takes as `tools`. */
  async definitions<Format extends keyof ToolFormats>(
    format: Format,
    options?: CallOptions,
  ): Promise<ToolFormats[Format][]> {
    if (!Object.hasOwn(definers, format))
      throw invalid(`there is no format ${JSON.stringify(format)}`, `choose from ${Object.keys(definers).join(", ")}`);
    return (await this.tools(options)).map(definers[format]);
  }

  /**
   * Runs the tool calls in a model's reply, in order, and returns the messages to append after it, in its format.
   * There are none if it has no call, which is how a conversation ends.
   */
  dispatch(reply: responses.ResponsesReply, options?: ToolCallOptions): Promise<responses.ResponsesAnswer[]>;
  dispatch(reply: anthropic.AnthropicReply, options?: ToolCallOptions): Promise<anthropic.AnthropicAnswer[]>;
  dispatch(reply: chat.ChatReply, options?: ToolCallOptions): Promise<chat.ChatAnswer[]>;
  async dispatch(
    reply: responses.ResponsesReply | anthropic.AnthropicReply | chat.ChatReply,
    options?: ToolCallOptions,
  ): Promise<unknown[]> {
    const run = async (calls: ToolCall[]): Promise<Answered> => {
      const answered: [ToolCall, ToolResult][] = [];
      for (const call of calls) answered.push([call, await this.call(call.name, call.arguments, options)]);
      return answered;
    };
    if ("output" in reply) return responses.answer(await run(responses.callsIn(reply)));
    if ("choices" in reply || "tool_calls" in reply) return chat.answer(await run(chat.callsIn(reply)));
    if ("content" in reply && Array.isArray(reply.content))
      return anthropic.answer(await run(anthropic.callsIn(reply)));
    if ("role" in reply) return [];
    throw invalid(
      "this is not a model's reply",
      "pass the message, completion or response that its vendor's client returned",
    );
  }

  /** Runs one tool, with its arguments as an object or as JSON. A model's mistake is a result, with `isError`. */
  async call(name: string, input?: unknown, { stopOnDisconnect, signal }: ToolCallOptions = {}): Promise<ToolResult> {
    const offered = (await this.tools({ signal })).map((tool) => tool.name);
    if (!offered.includes(name)) {
      const text = `There is no tool ${JSON.stringify(name.slice(0, 80))}. Use one of: ${offered.join(", ")}.`;
      return { content: [{ type: "text", text }], isError: true };
    }
    const { id } = await this.sandbox({ signal });
    const result = await this.#client.transport.json<ToolResult>({
      method: "POST",
      path: `/v1/sandboxes${step(id)}/tools${step(name)}`,
      query: { stop_on_disconnect: stopOnDisconnect },
      headers: { "Content-Type": "application/json" },
      body: bodyOf(encode(input)),
      signal,
    });
    for (const fork of result.forks ?? []) {
      const found = await unlessGone(this.#client.sandboxes.get(fork));
      if (found) this.#forks.push(new Sandbox(this.#client, found.info, true));
    }
    return result;
  }

  /** Deletes the forks that the model made, and the sandbox if the toolbox made it. What was kept stays. */
  async close(): Promise<void> {
    const made = await this.#made?.catch(() => undefined); // whoever asked for it has been told
    // The server deletes a model's forks with their sandbox, and knows them by this label.
    const kept = this.#forks.filter((fork) => fork.kept);
    await settle(kept.map((fork) => unlessGone(fork.update({ labels: { "paddock.fork-of": null } }))));
    await settle([...this.#forks, ...(made ? [made] : [])].map((box) => box[Symbol.asyncDispose]()));
    [this.#made, this.#forks] = [undefined, []];
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
