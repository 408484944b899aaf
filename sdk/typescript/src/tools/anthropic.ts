import type { Tool } from "../models.js";
import type { Answered, InputSchema, ToolCall } from "./types.js";

/** A tool in Anthropic's Messages API. */
export interface AnthropicTool {
  name: string;
  description: string;
  input_schema: InputSchema;
}

/** A message from the model. */
export interface AnthropicReply {
  content: readonly { type: string }[];
}

type Block =
  | { type: "text"; text: string }
  | { type: "image"; source: { type: "base64"; media_type: "image/png" | "image/jpeg"; data: string } };

/** The message that answers all of the tool calls in a reply. */
export interface AnthropicAnswer {
  role: "user";
  content: { type: "tool_result"; tool_use_id: string; content: Block[]; is_error: boolean }[];
}

export function define({ name, description, inputSchema }: Tool): AnthropicTool {
  return { name, description, input_schema: inputSchema };
}

export function callsIn({ content }: AnthropicReply): ToolCall[] {
  const uses = content.filter(({ type }) => type === "tool_use") as unknown as {
    id: string;
    name: string;
    input: unknown;
  }[];
  return uses.map(({ id, name, input }) => ({ id, name, arguments: input }));
}

export function answer(answered: Answered): AnthropicAnswer[] {
  const content = answered.map(([call, result]): AnthropicAnswer["content"][number] => ({
    type: "tool_result",
    tool_use_id: call.id,
    is_error: result.isError,
    content: result.content.map((part) =>
      part.type === "text"
        ? part
        : { type: "image", source: { type: "base64", media_type: part.mimeType, data: part.data } },
    ),
  }));
  return content.length > 0 ? [{ role: "user", content }] : [];
}
