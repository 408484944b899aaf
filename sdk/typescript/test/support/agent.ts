// An ACP coding agent that needs no model. Each line of a prompt is an instruction; see the agent's source.
import { readFileSync } from "node:fs";
import { requiredEnv } from "./setup.js";

export const agentProgram = readFileSync(requiredEnv("TEST_AGENT"), "utf8");
export const harness = "acp:python3 /home/user/agent.py";
