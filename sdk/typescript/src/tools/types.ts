import type { ToolResult } from "../models.js";

/** A JSON Schema of a tool's arguments. */
export interface InputSchema {
  type: "object";
  [keyword: string]: unknown;
}

/** A text, or an image in base64, as in MCP. */
export type ToolContent =
  { type: "text"; text: string } | { type: "image"; data: string; mimeType: "image/png" | "image/jpeg" };

/** A model's use of a tool. */
export interface ToolCall {
  /** The vendor's ID for it. */
  id: string;
  name: string;
  /** An object, or JSON text as the model wrote it. */
  arguments: unknown;
}

export type Answered = readonly (readonly [ToolCall, ToolResult])[];
