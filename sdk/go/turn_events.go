package paddock

import (
	"encoding/json"
	"time"
)

// The types of TurnEvent. More may be added.
const (
	EventPrompt     = "prompt"
	EventText       = "text"
	EventReasoning  = "reasoning"
	EventPlan       = "plan"
	EventTool       = "tool"
	EventDiff       = "diff"
	EventPermission = "permission"
	EventUsage      = "usage"
	EventNotice     = "notice"
	EventEnd        = "end"
)

// TurnEvent is an entry of a turn's log. All of it but the prompt, notices, tokens and the end is the agent's own word.
type TurnEvent struct {
	Number     int64       `json:"number" doc:"Counts from 1, with no gap"`
	Time       time.Time   `json:"time"`
	Type       string      `json:"type" doc:"prompt, text, reasoning, plan, tool, diff, permission, usage, notice or end. More may be added."`
	Text       string      `json:"text,omitempty" doc:"The prompt; the next part of a text or of reasoning; a unified diff; a notice; or at the end, the error"`
	Path       string      `json:"path,omitempty" doc:"Of a diff"`
	Plan       []PlanStep  `json:"plan,omitempty" doc:"The whole plan, which replaces the last"`
	Tool       *ToolUse    `json:"tool,omitempty" doc:"A call as it now stands, or that to which a diff belongs"`
	Permission *Permission `json:"permission,omitempty" doc:"A request, and again when it has been answered"`
	Context    *Window     `json:"context,omitempty" doc:"In usage: how full the agent says its context is"`
	Tokens     *Tokens     `json:"tokens,omitempty" doc:"In the last usage: what the gateway counted"`
	State      string      `json:"state,omitempty" doc:"At the end: the turn's"`
}

// PlanStep is a step of an agent's plan.
type PlanStep struct {
	Text   string `json:"text"`
	Status string `json:"status" doc:"pending, in_progress or completed"`
}

// ToolUse is an agent's use of a tool.
type ToolUse struct {
	ID     string          `json:"id"`
	Title  string          `json:"title"`
	Kind   string          `json:"kind" doc:"read, edit, delete, move, search, execute, think, fetch or other"`
	Status string          `json:"status" doc:"pending, in_progress, completed or failed"`
	Input  json.RawMessage `json:"input,omitempty" doc:"Its arguments, in the events that give them, if they are within 64 KiB"`
	Output string          `json:"output,omitempty" doc:"The first 64 KiB of its result, in the events that give that"`
}

// Permission is an agent's request to use a tool.
type Permission struct {
	ID     string  `json:"id"`
	Tool   ToolUse `json:"tool"`
	Answer string  `json:"answer,omitempty" enum:"allowed,denied,cancelled" doc:"allowed, denied or cancelled; absent while it waits"`
	By     string  `json:"by,omitempty" doc:"policy, or the ID of the key that answered"`
}

// Window is a model's context, in tokens.
type Window struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}
