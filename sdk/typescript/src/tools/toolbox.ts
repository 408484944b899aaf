import { Client } from "../client.js";
import { awaitAll, ignoreNotFound } from "../dispose.js";
import { invalidRequest } from "../errors.js";
import { pathSegment } from "../http/address.js";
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

/** Restricts the tools that a model is offered. A call to any other tool is refused. */
export interface ToolChoice {
  only?: readonly string[];
  /** Offers only the tools that change nothing. */
  readOnly?: boolean;
}

/** Configures a toolbox and the sandbox that the toolbox creates. The default template is `code`. */
export interface ToolboxOptions extends ToolChoice, WithClient, Omit<CreateOptions, "signal"> {}

export interface ToolCallOptions extends CallOptions {
  /** Kills the command, or interrupts the cell, if the signal aborts or the connection breaks before it finishes. */
  stopOnDisconnect?: boolean;
}

/**
 * Encodes a tool's arguments. Invalid JSON is sent as a JSON string, so the server can tell the model what is wrong.
 */
function encodeArguments(input: unknown): string {
  if (typeof input !== "string") return JSON.stringify(input ?? {});
  try {
    return JSON.stringify(JSON.parse(input.trim() || "{}"));
  } catch {
    return JSON.stringify(input);
  }
}

/** Offers a sandbox to a model as tools, in the format of the model's vendor. The server defines and runs them. */
export class Toolbox implements AsyncDisposable {
  readonly #client: Client;
  readonly #choice: ToolChoice;
  readonly #source: Sandbox | CreateOptions;
  #created: Promise<Sandbox> | undefined;
  #tools: Tool[] | undefined;
  #forks: Sandbox[] = [];

  /** Uses an existing sandbox, and never deletes it. */
  constructor(sandbox: Sandbox, choice?: ToolChoice);
  /** Creates a sandbox on the first tool call. */
  constructor(options?: ToolboxOptions);
  constructor(source: Sandbox | ToolboxOptions = {}, choice: ToolChoice = {}) {
    if (source instanceof Sandbox) {
      this.#client = source.client;
      this.#choice = choice;
      this.#source = source;
    } else {
      const { client = new Client(), only, readOnly, ...create } = source;
      this.#client = client;
      this.#choice = { only, readOnly };
      this.#source = { ...create, template: create.template ?? (create.from ? undefined : "code") };
    }
  }

  /** The sandboxes that the model has created. Call `keep` on a fork to stop the toolbox from deleting it. */
  get forks(): readonly Sandbox[] {
    return this.#forks;
  }

  /** Returns the toolbox's sandbox, creating it if necessary. */
  async sandbox({ signal }: CallOptions = {}): Promise<Sandbox> {
    if (this.#source instanceof Sandbox) return this.#source;
    // The create does not get the signal, so `close` can still find and delete the sandbox after an abort.
    this.#created ??= this.#client.sandboxes.create(this.#source).catch((error: unknown) => {
      this.#created = undefined;
      throw error;
    });
    return unlessAborted(this.#created, signal);
  }

  /** Lists the tools that the toolbox offers. */
  async tools({ signal }: CallOptions = {}): Promise<Tool[]> {
    this.#tools ??= await this.#client.transport.list<Tool>("/v1/tools", {}, { signal });
    const all = this.#tools;
    const names = all.map(({ name }) => name);
    const { only = names, readOnly } = this.#choice;
    const unknown = only.find((name) => !names.includes(name));
    if (unknown !== undefined) {
      throw invalidRequest(`unknown tool ${JSON.stringify(unknown)}`, `choose from ${names.join(", ")}`);
    }
    return structuredClone(all.filter((tool) => only.includes(tool.name) && (tool.readOnly || !readOnly)));
  }

  /** Returns the tool definitions to pass as `tools` in a request to the model. */
  async definitions<Format extends keyof ToolFormats>(
    format: Format,
    options?: CallOptions,
  ): Promise<ToolFormats[Format][]> {
    if (!Object.hasOwn(definers, format)) {
      throw invalidRequest(
        `unknown format ${JSON.stringify(format)}`,
        `choose from ${Object.keys(definers).join(", ")}`,
      );
    }
    return (await this.tools(options)).map(definers[format]);
  }

  /**
   * Runs the tool calls in a model's reply, in order, and returns the messages to append after that reply, in the same
   * vendor's format. If the reply has no tool calls the list is empty, which means that the conversation has finished.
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
    if ("content" in reply && Array.isArray(reply.content)) {
      return anthropic.answer(await run(anthropic.callsIn(reply)));
    }
    if ("role" in reply) return [];
    throw invalidRequest(
      "the argument is not a model's reply",
      "pass the message, completion or response that the vendor's client returned",
    );
  }

  /** Runs one tool, with arguments as an object or as JSON. A model's mistake returns a result with `isError`. */
  async call(name: string, input?: unknown, { stopOnDisconnect, signal }: ToolCallOptions = {}): Promise<ToolResult> {
    const offered = (await this.tools({ signal })).map((tool) => tool.name);
    if (!offered.includes(name)) {
      const text = `There is no tool ${JSON.stringify(name.slice(0, 80))}. Use one of: ${offered.join(", ")}.`;
      return { content: [{ type: "text", text }], isError: true };
    }
    const { id } = await this.sandbox({ signal });
    const result = await this.#client.transport.json<ToolResult>({
      method: "POST",
      path: `/v1/sandboxes${pathSegment(id)}/tools${pathSegment(name)}`,
      query: { stop_on_disconnect: stopOnDisconnect },
      headers: { "Content-Type": "application/json" },
      body: bodyOf(encodeArguments(input)),
      signal,
    });
    for (const fork of result.forks ?? []) {
      const found = await ignoreNotFound(this.#client.sandboxes.get(fork));
      if (found) this.#forks.push(new Sandbox(this.#client, found.info, true));
    }
    return result;
  }

  /** Deletes the forks that the model created, and the sandbox if the toolbox created it. `keep` exempts a sandbox. */
  async close(): Promise<void> {
    const created = await this.#created?.catch(() => undefined); // a failed create has already thrown to its caller
    // The server deletes a model's forks along with their parent, and finds them by this label. So remove the label
    // from the forks to keep.
    const kept = this.#forks.filter((fork) => fork.kept);
    await awaitAll(kept.map((fork) => ignoreNotFound(fork.update({ labels: { "paddock.fork-of": null } }))));
    await awaitAll([...this.#forks, ...(created ? [created] : [])].map((box) => box[Symbol.asyncDispose]()));
    this.#created = undefined;
    this.#forks = [];
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
