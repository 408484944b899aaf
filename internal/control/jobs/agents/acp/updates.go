package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/paddock-run/paddock/internal/model/excerpt"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Bounds on what an agent says.
const (
	maxTitle   = 512
	maxText    = 64 << 10
	maxPrinted = 16 << 10
	maxDiff    = 256 << 10
	maxItems   = 128
	maxBacklog = 1 << 20
)

// Tool is a call that has not ended. It is part of a stored format: add, but never rename.
type Tool struct {
	ID     string    `json:"id"`
	Title  string    `json:"title"`
	Kind   string    `json:"kind"`
	Status string    `json:"status"`
	Began  time.Time `json:"began"`
	// Shown is the hash of its last diffs, which agents repeat.
	Shown uint64 `json:"shown,omitempty"`
	// Printed is an excerpt of what it has written to its terminal.
	Printed string `json:"printed,omitempty"`
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

type block struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type toolCall struct {
	ToolCallID string          `json:"toolCallId"`
	Title      string          `json:"title"`
	Kind       string          `json:"kind"`
	Status     string          `json:"status"`
	RawInput   json.RawMessage `json:"rawInput"`
	RawOutput  json.RawMessage `json:"rawOutput"`
	Content    []struct {
		Type    string `json:"type"`
		Content block  `json:"content"`
		Path    string `json:"path"`
		OldText string `json:"oldText"`
		NewText string `json:"newText"`
	} `json:"content"`
	// Codex gives a command's output in no other way.
	Meta struct {
		Delta struct{ Data string } `json:"terminal_output_delta"`
	} `json:"_meta"`
}

// decode takes whatever fields are of the right type.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func (c *Client) update(params json.RawMessage) []paddock.TurnEvent {
	outer := decode[struct {
		SessionID string          `json:"sessionId"`
		Update    json.RawMessage `json:"update"`
	}](params)
	u := decode[struct {
		SessionUpdate string `json:"sessionUpdate"`
		Content       block  `json:"content"`
		Entries       []struct{ Content, Status string }
		Used, Size    int64
	}](outer.Update)
	if outer.SessionID != c.Session {
		return nil
	}
	switch text := u.Content.Text; u.SessionUpdate {
	case "agent_message_chunk":
		c.Reply = excerpt.Append(c.Reply, text, maxText)
		return textual(paddock.EventText, text)
	case "agent_thought_chunk":
		return textual(paddock.EventReasoning, text)
	case "tool_call", "tool_call_update":
		if u.SessionUpdate == "tool_call" {
			c.Reply = ""
		}
		return c.tool(decode[toolCall](outer.Update))
	case "plan":
		e := paddock.TurnEvent{Type: paddock.EventPlan}
		for _, entry := range u.Entries[:min(len(u.Entries), maxItems)] {
			e.Plan = append(e.Plan, paddock.PlanStep{Text: clip(entry.Content, maxTitle), Status: clip(entry.Status, maxTitle)})
		}
		return []paddock.TurnEvent{e}
	case "usage_update":
		return []paddock.TurnEvent{{Type: paddock.EventUsage, Context: &paddock.Window{Used: max(u.Used, 0), Size: max(u.Size, 0)}}}
	}
	return nil
}

func textual(kind, text string) []paddock.TurnEvent {
	if text == "" {
		return nil
	}
	return []paddock.TurnEvent{{Type: kind, Text: text}}
}

// track lays what a message says of a call over what earlier ones did.
func (c *Client) track(call toolCall) (*Tool, paddock.ToolUse) {
	id := clip(call.ToolCallID, maxTitle)
	i := slices.IndexFunc(c.Tools, func(t *Tool) bool { return t.ID == id })
	if i < 0 {
		c.Tools = append(c.Tools[max(len(c.Tools)-maxItems, 0):], &Tool{ID: id, Kind: "other", Status: "pending", Began: time.Now()})
		i = len(c.Tools) - 1
	}
	t := c.Tools[i]
	t.Title = cmp.Or(clip(call.Title, maxTitle), t.Title)
	t.Kind = cmp.Or(clip(call.Kind, 32), t.Kind)
	t.Status = cmp.Or(clip(call.Status, 32), t.Status)
	use := paddock.ToolUse{ID: id, Title: t.Title, Kind: t.Kind, Status: t.Status}
	if input := string(call.RawInput); len(input) <= maxText && input != "null" && input != "{}" {
		use.Input = call.RawInput
	}
	return t, use
}

// Ended reports whether a call with some status has.
func Ended(status string) bool { return status == "completed" || status == "failed" }

func (c *Client) tool(call toolCall) []paddock.TurnEvent {
	t, use := c.track(call)
	t.Printed = excerpt.Append(t.Printed, call.Meta.Delta.Data, maxPrinted)
	if call.Meta.Delta.Data != "" && !Ended(t.Status) {
		return nil
	}
	brief := use
	brief.Input = nil
	var diffs []paddock.TurnEvent
	var output strings.Builder
	sum := fnv.New64a()
	for _, part := range call.Content[:min(len(call.Content), maxItems)] {
		output.WriteString(part.Content.Text)
		if part.Type == "diff" {
			e := paddock.TurnEvent{Type: paddock.EventDiff, Path: clip(part.Path, 4096), Tool: &brief}
			if name := strings.TrimPrefix(e.Path, "/"); len(part.OldText)+len(part.NewText) <= maxDiff {
				e.Text = udiff.Unified("a/"+name, "b/"+name, part.OldText, part.NewText)
			}
			fmt.Fprintln(sum, e.Path, e.Text)
			diffs = append(diffs, e)
		}
	}
	use.Output = excerpt.Append("", output.String(), maxText)
	if use.Output == "" && Ended(t.Status) {
		use.Output = cmp.Or(t.Printed, excerpt.Append("", rawText(call.RawOutput), maxText))
	}
	if len(diffs) == 0 || t.Shown == sum.Sum64() {
		return []paddock.TurnEvent{{Type: paddock.EventTool, Tool: &use}}
	}
	t.Shown = sum.Sum64()
	return append([]paddock.TurnEvent{{Type: paddock.EventTool, Tool: &use}}, diffs...)
}

// rawText finds the text of a result that is given in the agent's own form.
func rawText(raw json.RawMessage) string {
	fields := decode[map[string]json.RawMessage](raw)
	for _, candidate := range []json.RawMessage{raw, fields["formatted_output"], fields["aggregated_output"], fields["output"], fields["stdout"]} {
		if text := decode[*string](candidate); text != nil && len(candidate) > 0 && candidate[0] == '"' {
			return *text
		}
	}
	return strings.TrimSuffix(string(raw), "null")
}

// Close forgets a call that has ended, and returns when it began. That is zero if it is not known.
func (c *Client) Close(id string) (began time.Time) {
	c.Tools = slices.DeleteFunc(c.Tools, func(t *Tool) bool {
		if t.ID == id {
			began = t.Began
		}
		return t.ID == id
	})
	return began
}
