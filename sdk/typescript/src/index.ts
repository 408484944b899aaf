/// <reference lib="esnext.disposable" preserve="true" />

export { Client } from "./client.js";
export { Sandbox } from "./sandboxes/sandbox.js";
export { Toolbox } from "./tools/toolbox.js";
export { verifyWebhook } from "./webhooks.js";

export { CellFailedError, CellResult, Result } from "./code/result.js";
export { CommandFailedError, CommandResult } from "./commands/result.js";
export {
  AuthenticationError,
  ConflictError,
  ConnectionError,
  ForbiddenError,
  InvalidRequestError,
  LimitError,
  NotFoundError,
  OutputExpiredError,
  PaddockError,
  UnavailableError,
} from "./errors.js";
export { BuildFailedError } from "./templates.js";

export type * from "./agents/events.js";
export type * from "./agents/turns.js";
export type * from "./agents/types.js";
export type * from "./audit.js";
export type * from "./batches/batches.js";
export type * from "./batches/types.js";
export type * from "./builds.js";
export type { Bytes } from "./bytes.js";
export type { Cell, CellOutput, CellWaitOptions, CodeOptions } from "./code/cell.js";
export type * from "./code/contexts.js";
export type { Language } from "./code/types.js";
export type { Command } from "./commands/command.js";
export type {
  CommandLine,
  CommandOptions,
  OutputChunk,
  RunOptions,
  StartOptions,
  StreamOptions,
  WaitOptions,
} from "./commands/types.js";
export type { Files } from "./files/files.js";
export type { ReadableFiles } from "./files/readable.js";
export type * from "./files/types.js";
export type * from "./files/watch.js";
export type { WritableFiles } from "./files/writable.js";
export type * from "./gpus.js";
export type { Content } from "./http/body.js";
export type { Endpoint } from "./http/endpoint.js";
export type { ClientOptions } from "./http/transport.js";
export type { EventsOptions, Job } from "./job.js";
export type * from "./keys.js";
export type * from "./metering.js";
export type * from "./models.js";
export type * from "./network.js";
export type { CallOptions, Duration, ListOptions, Ordered, Page, PageOptions, Size } from "./options.js";
export type * from "./ports.js";
export type { WithClient } from "./sandboxes/sandbox.js";
export type { Sandboxes } from "./sandboxes/sandboxes.js";
export type * from "./sandboxes/types.js";
export type * from "./secrets.js";
export type * from "./server.js";
export type * from "./sessions.js";
export type * from "./snapshots.js";
export type * from "./storage.js";
export type { ByteStream } from "./streams.js";
export type * from "./teams.js";
export type { Templates } from "./templates.js";
export type { AnthropicAnswer, AnthropicReply, AnthropicTool } from "./tools/anthropic.js";
export type { ChatAnswer, ChatReply, ChatTool } from "./tools/chat.js";
export type { ResponsesAnswer, ResponsesReply, ResponsesTool } from "./tools/responses.js";
export type { ToolboxOptions, ToolCallOptions, ToolChoice, ToolFormats } from "./tools/toolbox.js";
export type { InputSchema, ToolContent } from "./tools/types.js";
export type * from "./volumes.js";
export type { Delivery, Webhooks } from "./webhooks.js";
