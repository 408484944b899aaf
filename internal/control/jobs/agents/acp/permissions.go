package acp

import (
	"encoding/json"
	"fmt"
	"slices"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The answers to a request for permission, and who gives one that no person does.
const (
	Allowed   = "allowed"
	Denied    = "denied"
	Cancelled = "cancelled"
	ByPolicy  = "policy"
)

// maxAsked may wait at once. More are denied.
const maxAsked = 16

// Request is one for permission that waits for its answer. It is part of a stored format: add, but never rename.
type Request struct {
	paddock.Permission

	Call json.RawMessage `json:"call"`
	// Options has the agent's ID of each kind of answer, since those differ from one agent to the next.
	Options map[string]string `json:"options"`
}

func (c *Client) ask(s *Setup, m *message) []paddock.TurnEvent {
	params := decode[struct {
		ToolCall toolCall
		Options  []struct{ OptionID, Kind string }
	}](m.Params)
	c.Requests = c.Requests + 1
	c.Acted = true
	r := &Request{Call: m.ID, Options: map[string]string{}}
	_, r.Tool = c.track(params.ToolCall)
	r.ID = fmt.Sprint(c.Requests)
	for _, option := range slices.Backward(params.Options[:min(len(params.Options), 16)]) {
		r.Options[clip(option.Kind, 32)] = clip(option.OptionID, maxTitle)
	}
	c.Asked = append(c.Asked, r)
	switch {
	case c.Cancelled:
		return c.Withdraw()
	case s.Permissions == paddock.PermissionsAsk && len(c.Asked) <= maxAsked:
		return []paddock.TurnEvent{{Type: paddock.EventPermission, Permission: new(r.Permission)}}
	}
	return c.Answer(paddock.PermissionAnswer{Request: r.ID, Deny: s.Permissions != paddock.PermissionsAllow}, ByPolicy)
}

// Answer returns no event if there is no such request. With none named, it answers the oldest.
func (c *Client) Answer(a paddock.PermissionAnswer, by string) []paddock.TurnEvent {
	i := slices.IndexFunc(c.Asked, func(r *Request) bool { return a.Request == "" || r.ID == a.Request })
	if i < 0 {
		return nil
	}
	r := c.Asked[i]
	answer := Allowed
	kinds := []string{"allow_once", "allow_always"}
	if a.Deny {
		answer = Denied
		kinds = []string{"reject_once", "reject_always"}
	}
	if a.Always {
		slices.Reverse(kinds)
	}
	c.Asked = slices.Delete(c.Asked, i, i+1)
	for _, kind := range kinds {
		if id, offered := r.Options[kind]; offered {
			return []paddock.TurnEvent{c.reply(r, answer, by, object{"outcome": "selected", "optionId": id})}
		}
	}
	return []paddock.TurnEvent{c.reply(r, Cancelled, by, object{"outcome": "cancelled"})}
}

// Withdraw answers all that wait as cancelled.
func (c *Client) Withdraw() (events []paddock.TurnEvent) {
	for _, r := range c.Asked {
		events = append(events, c.reply(r, Cancelled, ByPolicy, object{"outcome": "cancelled"}))
	}
	c.Asked = nil
	return events
}

func (c *Client) reply(r *Request, answer, by string, outcome object) paddock.TurnEvent {
	c.send(object{"id": r.Call, "result": object{"outcome": outcome}})
	r.Answer = answer
	r.By = by
	return paddock.TurnEvent{Type: paddock.EventPermission, Permission: &r.Permission}
}
