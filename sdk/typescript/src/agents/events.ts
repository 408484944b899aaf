import type { Tokens } from "../metering.js";
import type { OneOf } from "../options.js";
import type { TurnState } from "./types.js";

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

export interface PlanStep {
  text: string;
  status: OneOf<"pending" | "in_progress" | "completed">;
}

/** An agent's use of a tool. */
export interface ToolUse {
  id: string;
  title: string;
  kind: OneOf<"read" | "edit" | "delete" | "move" | "search" | "execute" | "think" | "fetch" | "other">;
  status: OneOf<"pending" | "in_progress" | "completed" | "failed">;
  /** Its arguments as the agent spelt them, in the events that give them, if they are within 64 KiB. */
  input?: unknown;
  /** The first 64 KiB of its result, in the events that give that. */
  output?: string;
}

/** An agent's request to use a tool. */
export interface Permission {
  id: string;
  tool: ToolUse;
  /** Absent while it waits. */
  answer?: "allowed" | "denied" | "cancelled";
  /** `policy`, or the ID of the key that answered. */
  by?: string;
}

/** A model's context, in tokens. */
export interface ContextWindow {
  used: number;
  size: number;
}
