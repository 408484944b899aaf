import type { ToolResult } from "../models.js";

/** The JSON Schema of a tool's arguments. */
export interface InputSchema {
  type: "object";
  [keyword: string]: unknown;
}

/** Text, or an image in base64, as in MCP. */
export type ToolContent =
  { type: "text"; text: string } | { type: "image"; data: string; mimeType: "image/png" | "image/jpeg" };

/** A model's call to a tool. */
export interface ToolCall {
  /** The vendor's ID for the call. */
  id: string;
  name: string;
  /** An object, or the JSON text that the model wrote. */
  arguments: unknown;
}

export type Answered = readonly (readonly [ToolCall, ToolResult])[];
