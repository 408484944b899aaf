import type { Tool } from "../models.js";
import type { Answered, InputSchema, ToolCall } from "./types.js";

/** A tool in OpenAI's Chat Completions API. */
export interface ChatTool {
  type: "function";
  function: { name: string; description: string; parameters: InputSchema };
}

interface ChatMessage {
  role?: string;
  tool_calls?:
    readonly { id: string; function?: { name: string; arguments: string }; custom?: { name: string } }[] | null;
}

/** A message from the model, or a completion whose first choice holds the message. */
export type ChatReply = ChatMessage | { choices: readonly { message: ChatMessage }[] };

type Part = { type: "text"; text: string } | { type: "image_url"; image_url: { url: string } };

/** A message that answers one tool call, or the final message that holds the images from all of the calls. */
export type ChatAnswer = { role: "tool"; tool_call_id: string; content: string } | { role: "user"; content: Part[] };

export function define({ name, description, inputSchema }: Tool): ChatTool {
  return { type: "function", function: { name, description, parameters: inputSchema } };
}

export function callsIn(reply: ChatReply): ToolCall[] {
  const message = "choices" in reply ? reply.choices[0]?.message : reply;
  return (message?.tool_calls ?? []).map((call) => ({
    id: call.id,
    name: (call.function ?? call.custom)?.name ?? "",
    arguments: call.function?.arguments,
  }));
}

/**
 * A tool message can hold only text, and nothing may come between the tool messages that answer one reply. So the
 * images follow in a user message.
 */
export function answer(answered: Answered): ChatAnswer[] {
  const images: Part[] = [];
  const messages = answered.map(([call, result]): ChatAnswer => {
    const lines = result.content.map((part) => {
      if (part.type === "text") return part.text;
      const label = `Image ${images.length / 2 + 1}`;
      images.push(
        { type: "text", text: `${label}, from ${call.name}:` },
        { type: "image_url", image_url: { url: `data:${part.mimeType};base64,${part.data}` } },
      );
      return `[${label} follows the tools' results.]`;
    });
    return { role: "tool", tool_call_id: call.id, content: lines.join("\n") };
  });
  return images.length > 0 ? [...messages, { role: "user", content: images }] : messages;
}
