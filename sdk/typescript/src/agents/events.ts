import type { ContextWindow, Permission, PlanStep, Tokens, ToolUse, TurnState } from "../models.js";

/**
 * An entry in a turn's log. Only the prompt, notices, token counts and the end come from Paddock; the rest is what the
 * coding agent reported. A newer server may add types, so ignore any type that you do not know.
 */
export type TurnEvent = {
  /** The position in the log, counting from 1 with no gaps. */
  number: number;
  time: Date;
} & (
  | { type: "prompt" | "notice"; text: string }
  | {
      type: "text" | "reasoning";
      /** The next chunk of the message or the reasoning. */
      text: string;
    }
  | {
      type: "plan";
      /** The whole plan, which replaces the previous plan. It is absent if the plan has no steps. */
      plan?: PlanStep[];
    }
  | {
      type: "tool";
      /** The present state of the tool call. */
      tool: ToolUse;
    }
  | {
      type: "diff";
      path: string;
      /** A unified diff. It is absent if the file is unchanged. */
      text?: string;
      /** The tool call that made the change. */
      tool: ToolUse;
    }
  | {
      type: "permission";
      /** A permission request. The event is sent again when the request has been answered. */
      permission: Permission;
    }
  | {
      type: "usage";
      /** How full the context window is, according to the coding agent. */
      context?: ContextWindow;
      /** The tokens that the gateway counted. Only the last usage event has them. */
      tokens?: Tokens;
    }
  | {
      type: "end";
      state: TurnState;
      /** The error, if the turn did not complete. */
      text?: string;
    }
);
