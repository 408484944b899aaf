package acp

import (
	"encoding/json"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/model/excerpt"
)

type updateParams struct {
	SessionID string          `json:"sessionId"`
	Update    json.RawMessage `json:"update"`
}

// sessionUpdate has the fields of every kind of update, except for the updates about tool calls.
type sessionUpdate struct {
	Kind    string       `json:"sessionUpdate"`
	Content contentBlock `json:"content"`
	Entries []struct {
		Content string `json:"content"`
		Status  string `json:"status"`
	} `json:"entries"`
	Used int64 `json:"used"`
	Size int64 `json:"size"`
}

type contentBlock struct {
	Text string `json:"text"`
}

// handleUpdate translates a notification of the agent's progress into events.
func (c *Client) handleUpdate(raw json.RawMessage) []turnlog.Event {
	params := decode[updateParams](raw)
	if params.SessionID != c.Session {
		return nil
	}

	update := decode[sessionUpdate](params.Update)
	switch update.Kind {
	case "agent_message_chunk":
		c.Reply = excerpt.Append(c.Reply, update.Content.Text, maxText)
		return textEvents(turnlog.TypeText, update.Content.Text)
	case "agent_thought_chunk":
		return textEvents(turnlog.TypeReasoning, update.Content.Text)
	case "tool_call":
		c.Reply = ""
		return c.handleToolUpdate(decode[toolUpdate](params.Update))
	case "tool_call_update":
		return c.handleToolUpdate(decode[toolUpdate](params.Update))
	case "plan":
		return []turnlog.Event{planEvent(&update)}
	case "usage_update":
		window := &turnlog.ContextWindow{Used: max(update.Used, 0), Size: max(update.Size, 0)}
		return []turnlog.Event{{Type: turnlog.TypeUsage, Context: window}}
	default:
		return nil
	}
}

func textEvents(eventType, text string) []turnlog.Event {
	if text == "" {
		return nil
	}
	return []turnlog.Event{{Type: eventType, Text: text}}
}

func planEvent(update *sessionUpdate) turnlog.Event {
	event := turnlog.Event{Type: turnlog.TypePlan}
	for _, entry := range firstN(update.Entries, maxItems) {
		step := turnlog.PlanStep{Text: truncate(entry.Content, maxTitle), Status: truncate(entry.Status, maxTitle)}
		event.Plan = append(event.Plan, step)
	}
	return event
}
