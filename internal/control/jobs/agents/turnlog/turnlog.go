// Package turnlog defines the events in the log of a coding agent's turn. It runs in the server.
//
// The events are a stored format, and also the format of a batch's transcripts. A field may be added, but its JSON name
// must never change.
package turnlog

import (
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/model/metering"
)

// The types of Event, each with the fields that it sets.
const (
	TypePrompt     = "prompt"     // Text
	TypeText       = "text"       // Text: the next part of the agent's reply
	TypeReasoning  = "reasoning"  // Text: the next part of the agent's reasoning
	TypePlan       = "plan"       // Plan, which replaces any earlier plan
	TypeTool       = "tool"       // Tool
	TypeDiff       = "diff"       // Path, Tool, and a unified diff in Text
	TypePermission = "permission" // Permission
	TypeUsage      = "usage"      // Context as the agent reports it, or Tokens as the gateway counted them
	TypeNotice     = "notice"     // Text: a message from Paddock
	TypeEnd        = "end"        // State, and any error in Text
)

// Event is an entry of a turn's log. Only the prompt, notices, Tokens and the end come from Paddock. Everything else is
// what the agent reports, and cannot be trusted.
type Event struct {
	Number     int64            `json:"number"`
	Time       time.Time        `json:"time"`
	Type       string           `json:"type"`
	Text       string           `json:"text,omitempty"`
	Path       string           `json:"path,omitempty"`
	Plan       []PlanStep       `json:"plan,omitempty"`
	Tool       *ToolCall        `json:"tool,omitempty"`
	Permission *Permission      `json:"permission,omitempty"`
	Context    *ContextWindow   `json:"context,omitempty"`
	Tokens     *metering.Tokens `json:"tokens,omitempty"`
	State      string           `json:"state,omitempty"`
}

// PlanStep is a step of an agent's plan.
type PlanStep struct {
	Text   string `json:"text"`
	Status string `json:"status"`
}

// The statuses in which a ToolCall ends.
const (
	ToolCompleted = "completed"
	ToolFailed    = "failed"
)

// ToolCall is the state of an agent's call of a tool.
type ToolCall struct {
	ID     string          `json:"id"`
	Title  string          `json:"title"`
	Kind   string          `json:"kind"`
	Status string          `json:"status"`
	Input  json.RawMessage `json:"input,omitempty"`
	Output string          `json:"output,omitempty"`
}

// Ended reports whether the call has completed or failed.
func (c *ToolCall) Ended() bool { return c.Status == ToolCompleted || c.Status == ToolFailed }

// The answers to a request for permission.
const (
	Allowed   = "allowed"
	Denied    = "denied"
	Cancelled = "cancelled"
)

// ByPolicy is the value of Permission.By for an answer that the server gave by itself.
const ByPolicy = "policy"

// Permission is an agent's request for permission to call a tool.
type Permission struct {
	ID   string   `json:"id"`
	Tool ToolCall `json:"tool"`
	// Answer and By are empty while the request is pending. By is the ID of the API key that answered, or ByPolicy.
	Answer string `json:"answer,omitempty"`
	By     string `json:"by,omitempty"`
}

// ContextWindow says how much of a model's context is in use, in tokens.
type ContextWindow struct {
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}
