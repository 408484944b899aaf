package paddock

import (
	"encoding/json"
	"time"
)

// The values of TurnEvent.Type. Later servers may send other types.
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

// TurnEvent is an entry in a turn's log. The prompt, notices, token counts and end come from Paddock. Everything else
// is reported by the coding agent, and is not verified.
type TurnEvent struct {
	Number     int64       `json:"number" doc:"The event's position in the turn's log, counted from 1 without gaps"`
	Time       time.Time   `json:"time"`
	Type       string      `json:"type" doc:"prompt, text, reasoning, plan, tool, diff, permission, usage, notice or end. Later servers may send other types."`
	Text       string      `json:"text,omitempty" doc:"Depending on the type: the prompt, the next piece of text or reasoning, a unified diff, a notice, or the error that ended the turn"`
	Path       string      `json:"path,omitempty" doc:"The file that a diff applies to"`
	Plan       []PlanStep  `json:"plan,omitempty" doc:"The coding agent's whole plan, which replaces any earlier plan"`
	Tool       *ToolUse    `json:"tool,omitempty" doc:"The current state of a tool call, or the tool call that a diff belongs to"`
	Permission *Permission `json:"permission,omitempty" doc:"A permission request. It appears once when it is made and again when it is answered."`
	Context    *Window     `json:"context,omitempty" doc:"In a usage event, how full the coding agent says its context window is"`
	Tokens     *Tokens     `json:"tokens,omitempty" doc:"In the last usage event, the model tokens that the gateway counted"`
	State      string      `json:"state,omitempty" doc:"In the end event, the turn's final state"`
}

// PlanStep is a step in a coding agent's plan.
type PlanStep struct {
	Text   string `json:"text"`
	Status string `json:"status" doc:"pending, in_progress or completed"`
}

// ToolUse is a coding agent's call of one of its tools.
type ToolUse struct {
	ID     string          `json:"id"`
	Title  string          `json:"title"`
	Kind   string          `json:"kind" doc:"read, edit, delete, move, search, execute, think, fetch or other"`
	Status string          `json:"status" doc:"pending, in_progress, completed or failed"`
	Input  json.RawMessage `json:"input,omitempty" doc:"The tool's arguments. Present only in the events that report them, and only up to 64 KiB."`
	Output string          `json:"output,omitempty" doc:"The first 64 KiB of the tool's result. Present only in the events that report it."`
}

// Permission is a coding agent's request for permission to use a tool.
type Permission struct {
	ID     string  `json:"id"`
	Tool   ToolUse `json:"tool"`
	Answer string  `json:"answer,omitempty" enum:"allowed,denied,cancelled" doc:"allowed, denied or cancelled. Absent while the request is pending."`
	By     string  `json:"by,omitempty" doc:"Who answered: the ID of an API key, or the word policy"`
}

// Window describes a model's context window, in tokens.
type Window struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}
