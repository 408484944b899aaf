import { json } from "node:stream/consumers";
import type OpenAI from "openai";
import { serve, type Served } from "./servers.js";

type Request = OpenAI.ChatCompletionCreateParams;

/** Yields each reply of the model: text, or a tool's name and arguments. It receives the newly appended messages. */
export type Script = Generator<string | [name: string, input: object | string], void, Request["messages"]>;

export interface Model extends Served {
  /** The environment variables that point the `openai` package at this model. */
  env: Record<string, string>;
}

/** Serves Chat Completions from a script. A failed assertion in the script reaches the client as an error. */
export async function scriptedModel(script: Script): Promise<Model> {
  let seen = 0;
  const reply = ({ messages, tools }: Request): object => {
    const { value } = script.next(messages.slice(seen));
    seen = messages.length + 1;
    if (typeof value === "string") return { role: "assistant", content: value };
    if (!value) throw new Error("the script has ended");
    const [name, input] = value;
    if (!tools?.some((tool) => tool.type === "function" && tool.function.name === name)) {
      throw new Error(`${name} was not offered`);
    }
    const call = { name, arguments: typeof input === "string" ? input : JSON.stringify(input) };
    return { role: "assistant", content: null, tool_calls: [{ id: `call_${seen}`, type: "function", function: call }] };
  };
  const served = await serve((request, response) => {
    response.setHeader("Content-Type", "application/json");
    json(request)
      .then((body) => response.end(JSON.stringify({ choices: [{ index: 0, message: reply(body as Request) }] })))
      .catch((error: unknown) => response.writeHead(400).end(JSON.stringify({ error: { message: String(error) } })));
  });
  return { ...served, env: { OPENAI_BASE_URL: `${served.url}/v1`, OPENAI_API_KEY: "dummy" } };
}

/** Returns the text of the first message. */
export function firstText([message]: Request["messages"]): string {
  return typeof message?.content === "string" ? message.content : "";
}
