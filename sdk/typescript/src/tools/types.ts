/** Something that a model can do in a sandbox. */
export interface Tool {
  name: string;
  description: string;
  inputSchema: InputSchema;
  /** It changes nothing. */
  readOnly: boolean;
  /** It may overwrite or remove something in the sandbox. */
  destructive: boolean;
  /** It may reach the hosts that the sandbox's rules allow. */
  openWorld: boolean;
}

/** A JSON Schema of a tool's arguments. */
export interface InputSchema {
  type: "object";
  [keyword: string]: unknown;
}

/** A text, or an image in base64, as in MCP. */
export type ToolContent =
  { type: "text"; text: string } | { type: "image"; data: string; mimeType: "image/png" | "image/jpeg" };

/** What a model is told of its call. */
export interface ToolResult {
  content: ToolContent[];
  /** The call or its code failed, and the text says why. */
  isError: boolean;
  /** The IDs of the sandboxes that it made. */
  forks?: string[];
}

/** A model's use of a tool. */
export interface ToolCall {
  /** The vendor's ID for it. */
  id: string;
  name: string;
  /** An object, or JSON text as the model wrote it. */
  arguments: unknown;
}

export type Answered = readonly (readonly [ToolCall, ToolResult])[];
