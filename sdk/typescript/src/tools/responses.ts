import type { Tool } from "../models.js";
import type { Answered, InputSchema, ToolCall } from "./types.js";

/** A tool in OpenAI's Responses API. */
export interface ResponsesTool {
  type: "function";
  name: string;
  description: string;
  parameters: InputSchema;
  strict: false;
}

/** A response from the model. */
export interface ResponsesReply {
  output: readonly { type: string }[];
}

/** The item that answers one tool call. */
export interface ResponsesAnswer {
  type: "function_call_output";
  call_id: string;
  output: ({ type: "input_text"; text: string } | { type: "input_image"; image_url: string })[];
}

export function define({ name, description, inputSchema }: Tool): ResponsesTool {
  // Strict mode would make every argument required.
  return { type: "function", name, description, parameters: inputSchema, strict: false };
}

export function callsIn({ output }: ResponsesReply): ToolCall[] {
  const calls = output.filter(({ type }) => type === "function_call") as unknown as {
    call_id: string;
    name: string;
    arguments: string;
  }[];
  return calls.map((call) => ({ id: call.call_id, name: call.name, arguments: call.arguments }));
}

export function answer(answered: Answered): ResponsesAnswer[] {
  return answered.map(([call, result]) => ({
    type: "function_call_output",
    call_id: call.id,
    output: result.content.map((part) =>
      part.type === "text"
        ? { type: "input_text", text: part.text }
        : { type: "input_image", image_url: `data:${part.mimeType};base64,${part.data}` },
    ),
  }));
}
