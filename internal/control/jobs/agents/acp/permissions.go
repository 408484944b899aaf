package acp

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
)

// The policies for an agent's requests for permission.
const (
	PermissionsAllow = "allow"
	// PermissionsAsk leaves each request for a person to answer.
	PermissionsAsk  = "ask"
	PermissionsDeny = "deny"
)

const (
	// maxUnanswered is how many requests may wait for an answer at once. Further requests are denied.
	maxUnanswered = 16
	// maxOptions is how many of a request's possible answers the client reads.
	maxOptions = 16
)

// PermissionRequest is a request for permission that is waiting for an answer. It is a stored format: a field may be
// added, but its JSON name must never change.
type PermissionRequest struct {
	turnlog.Permission

	// RPCID is the ID that the response must have.
	RPCID json.RawMessage `json:"call"`
	// Options maps each kind of answer, such as "allow_once", to this agent's ID for that answer.
	Options map[string]string `json:"options"`
}

// Answer is an answer to a request for permission.
type Answer struct {
	// Request is the ID of the request. Empty means the oldest unanswered request.
	Request string
	Deny    bool
	// Always asks the agent to remember the answer, if the agent offers that.
	Always bool
}

type permissionParams struct {
	ToolCall toolUpdate `json:"toolCall"`
	Options  []struct {
		OptionID string `json:"optionId"`
		Kind     string `json:"kind"`
	} `json:"options"`
}

func (c *Client) handlePermissionRequest(setup *Setup, msg *message) []turnlog.Event {
	params := decode[permissionParams](msg.Params)
	c.PermissionCount++
	c.Acted = true

	_, call := c.trackCall(params.ToolCall)
	request := &PermissionRequest{
		Permission: turnlog.Permission{ID: strconv.Itoa(c.PermissionCount), Tool: call},
		RPCID:      msg.ID,
		Options:    map[string]string{},
	}
	// Going backwards lets the first option of each kind win.
	for _, option := range slices.Backward(firstN(params.Options, maxOptions)) {
		request.Options[truncate(option.Kind, maxName)] = truncate(option.OptionID, maxTitle)
	}
	c.Unanswered = append(c.Unanswered, request)

	if c.Cancelled {
		return c.CancelPermissionRequests()
	}
	if setup.Permissions == PermissionsAsk && len(c.Unanswered) <= maxUnanswered {
		return []turnlog.Event{{Type: turnlog.TypePermission, Permission: new(request.Permission)}}
	}
	return c.Answer(Answer{Request: request.ID, Deny: setup.Permissions != PermissionsAllow}, turnlog.ByPolicy)
}

// Answer answers a request for permission on behalf of an API key or the policy. It returns no events if no such
// request is waiting.
func (c *Client) Answer(answer Answer, by string) []turnlog.Event {
	i := slices.IndexFunc(c.Unanswered, func(request *PermissionRequest) bool {
		return answer.Request == "" || request.ID == answer.Request
	})
	if i < 0 {
		return nil
	}
	request := c.Unanswered[i]
	c.Unanswered = slices.Delete(c.Unanswered, i, i+1)

	decision, kinds := answer.decision()
	for _, kind := range kinds {
		if optionID, offered := request.Options[kind]; offered {
			return []turnlog.Event{c.respond(request, decision, by, object{"outcome": "selected", "optionId": optionID})}
		}
	}
	return []turnlog.Event{c.respond(request, turnlog.Cancelled, by, object{"outcome": "cancelled"})}
}

// decision returns the answer as the log records it, and the kinds of ACP option that express it, best first.
func (a Answer) decision() (decision string, kinds []string) {
	decision = turnlog.Allowed
	kinds = []string{"allow_once", "allow_always"}
	if a.Deny {
		decision = turnlog.Denied
		kinds = []string{"reject_once", "reject_always"}
	}
	if a.Always {
		slices.Reverse(kinds)
	}
	return decision, kinds
}

// CancelPermissionRequests answers every waiting request as cancelled.
func (c *Client) CancelPermissionRequests() []turnlog.Event {
	var events []turnlog.Event
	for _, request := range c.Unanswered {
		events = append(events, c.respond(request, turnlog.Cancelled, turnlog.ByPolicy, object{"outcome": "cancelled"}))
	}
	c.Unanswered = nil
	return events
}

func (c *Client) respond(request *PermissionRequest, decision, by string, outcome object) turnlog.Event {
	c.send(object{"id": request.RPCID, "result": object{"outcome": outcome}})
	request.Answer = decision
	request.By = by
	return turnlog.Event{Type: turnlog.TypePermission, Permission: &request.Permission}
}
