import type { ContextWindow, Permission, PlanStep, Tokens, ToolUse, TurnState } from "../models.js";

/**
 * An entry of a turn's log. All of it but the prompt, notices, tokens and the end is the agent's own word.
 * A later server may add types, so pass over any that you do not know.
 */
export type TurnEvent = {
  /** Counts from 1, with no gap. */
  number: number;
  time: Date;
} & (
  | { type: "prompt" | "notice"; text: string }
  | {
      type: "text" | "reasoning";
      /** The next part of it. */
      text: string;
    }
  | {
      type: "plan";
      /** The whole plan, which replaces the last. It is absent if it has no steps. */
      plan?: PlanStep[];
    }
  | {
      type: "tool";
      /** The call as it now stands. */
      tool: ToolUse;
    }
  | {
      type: "diff";
      path: string;
      /** A unified diff. It is absent if nothing differs. */
      text?: string;
      /** The call to which it belongs. */
      tool: ToolUse;
    }
  | {
      type: "permission";
      /** A request, and again when it has been answered. */
      permission: Permission;
    }
  | {
      type: "usage";
      /** How full the agent says its context is. */
      context?: ContextWindow;
      /** In the last: what the gateway counted. */
      tokens?: Tokens;
    }
  | {
      type: "end";
      state: TurnState;
      /** The error. */
      text?: string;
    }
);
