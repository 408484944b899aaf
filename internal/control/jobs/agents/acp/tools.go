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

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/excerpt"
)

// OpenCall is a tool call that has not ended. It is a stored format: a field may be added, but its JSON name must never
// change.
type OpenCall struct {
	ID     string    `json:"id"`
	Title  string    `json:"title"`
	Kind   string    `json:"kind"`
	Status string    `json:"status"`
	Began  time.Time `json:"began"`
	// DiffHash is the hash of the last diffs that were logged for the call. Agents often send the same diffs again.
	DiffHash uint64 `json:"shown,omitempty"`
	// TerminalOutput is an excerpt of what the call has written to its terminal.
	TerminalOutput string `json:"printed,omitempty"`
}

// toolUpdate is what one message says about a tool call. The fields that have not changed may be missing.
type toolUpdate struct {
	ToolCallID string          `json:"toolCallId"`
	Title      string          `json:"title"`
	Kind       string          `json:"kind"`
	Status     string          `json:"status"`
	RawInput   json.RawMessage `json:"rawInput"`
	RawOutput  json.RawMessage `json:"rawOutput"`
	Content    []toolContent   `json:"content"`
	// Codex reports a command's output only through this extension.
	Meta struct {
		TerminalDelta struct {
			Data string `json:"data"`
		} `json:"terminal_output_delta"`
	} `json:"_meta"`
}

// toolContent is a part of a tool's result: either content, or a change to a file.
type toolContent struct {
	Type    string       `json:"type"`
	Content contentBlock `json:"content"`
	Path    string       `json:"path"`
	OldText string       `json:"oldText"`
	NewText string       `json:"newText"`
}

func (c *Client) handleToolUpdate(update toolUpdate) []turnlog.Event {
	open, call := c.trackCall(update)
	terminalDelta := update.Meta.TerminalDelta.Data
	open.TerminalOutput = excerpt.Append(open.TerminalOutput, terminalDelta, maxTerminal)
	if terminalDelta != "" && !call.Ended() {
		return nil // terminal output is logged once, with the end of the call
	}

	parts := firstN(update.Content, maxItems)
	diffs := diffEvents(call, parts)
	call.Output = contentText(parts)
	if call.Output == "" && call.Ended() {
		call.Output = cmp.Or(open.TerminalOutput, excerpt.Append("", rawOutputText(update.RawOutput), maxText))
	}

	events := []turnlog.Event{{Type: turnlog.TypeTool, Tool: &call}}
	if hash := hashDiffs(diffs); len(diffs) > 0 && hash != open.DiffHash {
		open.DiffHash = hash
		events = append(events, diffs...)
	}
	return events
}

// trackCall merges an update into what earlier messages said about the same call. It returns the call as the client
// stores it, and as an event shows it.
func (c *Client) trackCall(update toolUpdate) (*OpenCall, turnlog.ToolCall) {
	open := c.findOrOpenCall(truncate(update.ToolCallID, maxTitle))
	open.Title = cmp.Or(truncate(update.Title, maxTitle), open.Title)
	open.Kind = cmp.Or(truncate(update.Kind, maxName), open.Kind)
	open.Status = cmp.Or(truncate(update.Status, maxName), open.Status)

	call := turnlog.ToolCall{ID: open.ID, Title: open.Title, Kind: open.Kind, Status: open.Status}
	if input := string(update.RawInput); len(input) <= maxText && input != "null" && input != "{}" {
		call.Input = update.RawInput
	}
	return open, call
}

// findOrOpenCall forgets the oldest call if there are too many.
func (c *Client) findOrOpenCall(id string) *OpenCall {
	for _, open := range c.OpenCalls {
		if open.ID == id {
			return open
		}
	}
	open := &OpenCall{ID: id, Kind: "other", Status: "pending", Began: time.Now()}
	newest := c.OpenCalls[max(len(c.OpenCalls)-maxItems, 0):]
	c.OpenCalls = append(newest, open) //nolint:gocritic // dropping the oldest call is the point
	return open
}

// CloseCall forgets a tool call that has ended. It returns when the call began, or the zero time for an unknown call.
func (c *Client) CloseCall(id string) (began time.Time) {
	i := slices.IndexFunc(c.OpenCalls, func(open *OpenCall) bool { return open.ID == id })
	if i < 0 {
		return time.Time{}
	}
	began = c.OpenCalls[i].Began
	c.OpenCalls = slices.Delete(c.OpenCalls, i, i+1)
	return began
}

// diffEvents returns an event for each file that a call changes. The event of a very large file has only its path.
func diffEvents(call turnlog.ToolCall, parts []toolContent) []turnlog.Event {
	call.Input = nil // the tool event already has it

	var events []turnlog.Event
	for _, part := range parts {
		if part.Type != "diff" {
			continue
		}
		event := turnlog.Event{Type: turnlog.TypeDiff, Path: truncate(part.Path, maxPath), Tool: &call}
		if len(part.OldText)+len(part.NewText) <= maxDiff {
			name := strings.TrimPrefix(event.Path, "/")
			event.Text = udiff.Unified("a/"+name, "b/"+name, part.OldText, part.NewText)
		}
		events = append(events, event)
	}
	return events
}

func hashDiffs(diffs []turnlog.Event) uint64 {
	hash := fnv.New64a()
	for _, diff := range diffs {
		fmt.Fprintln(hash, diff.Path, diff.Text)
	}
	return hash.Sum64()
}

func contentText(parts []toolContent) string {
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Content.Text)
	}
	return excerpt.Append("", text.String(), maxText)
}

// rawOutputText finds the text in a result whose form is the agent's own. If it finds none, it returns the JSON.
func rawOutputText(raw json.RawMessage) string {
	if !isPresent(raw) {
		return ""
	}
	if raw[0] == '"' {
		return decode[string](raw)
	}
	fields := decode[map[string]json.RawMessage](raw)
	for _, name := range []string{"formatted_output", "aggregated_output", "output", "stdout"} {
		if value := fields[name]; len(value) > 0 && value[0] == '"' {
			return decode[string](value)
		}
	}
	return string(raw)
}
