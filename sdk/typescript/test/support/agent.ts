// An ACP agent that has no model: each line of a prompt is an order, which its source lists.
import { readFileSync } from "node:fs";
import { given } from "./setup.js";

export const agentProgram = readFileSync(given("TEST_AGENT"), "utf8");
export const harness = "acp:python3 /home/user/agent.py";
