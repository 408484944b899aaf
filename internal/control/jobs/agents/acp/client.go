// Package acp is a client for the Agent Client Protocol (ACP), which coding agents speak as JSON-RPC on their standard
// streams. It runs in the server.
//
// A Client handles one turn, and does no I/O. It is given the lines that the agent prints, and produces events and the
// bytes to send back. All of its state is plain data that can be stored between any two messages, which is why a turn
// can outlive the server. The agent is not trusted, so everything that the client keeps of its messages is bounded.
package acp

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
)

// The methods that the client calls. The pending method also says which phase the turn is in.
const (
	methodInitialize  = "initialize"
	methodNewSession  = "session/new"
	methodLoadSession = "session/load"
	methodSetMode     = "session/set_mode"
	methodSetOption   = "session/set_config_option"
	methodSetModel    = "session/set_model"
	methodPrompt      = "session/prompt"
)

// Limits on what the client keeps of an agent's messages.
const (
	maxName     = 32  // bytes of a kind or a status
	maxTitle    = 512 // bytes of an ID, a title or another short text
	maxPath     = 4096
	maxError    = 4096
	maxText     = 64 << 10  // bytes of a reply, or of a tool's input or output
	maxTerminal = 16 << 10  // bytes of a running tool's terminal output
	maxDiff     = 256 << 10 // bytes of the old and new text from which a diff is computed
	maxItems    = 128       // open tool calls, steps of a plan, or parts of a tool's result
	maxBacklog  = 1 << 20   // bytes of replies that the agent has not read
)

// maxEscapeLength is the most bytes that JSON needs for one byte of text.
const maxEscapeLength = len(`\u0000`)

// Setup is what a turn asks of the agent. It is not stored with the client, and must be the same for every call.
type Setup struct {
	Prompt string
	Cwd    string
	// Mode and Model are optional. A model is selected only if the agent offers a way to do so.
	Mode  string
	Model string
	MCP   []MCPServer
	// Permissions is PermissionsAllow, PermissionsAsk or PermissionsDeny.
	Permissions string
}

// MCPServer is a server that gives the agent tools. It has either a URL, or a shell command with its environment.
type MCPServer struct {
	Name    string
	URL     string
	Command string
	Env     map[string]string
}

// Client is the client's state during a turn. It is a stored format: a field may be added, but its JSON name must never
// change.
type Client struct {
	// Session is the agent's ID for the conversation.
	Session string `json:"session,omitempty"`
	// Outbox has the bytes that are still to be written to the agent's stdin. They belong at OutboxOffset in that stream.
	Outbox       []byte `json:"out,omitempty"`
	OutboxOffset int64  `json:"sent"`

	// PendingMethod and PendingID identify the call whose response the client is waiting for.
	PendingMethod string `json:"calling,omitempty"`
	PendingID     int64  `json:"call,omitempty"`
	// ModelMethod is the method by which this agent selects a model. For methodSetOption, ModelOption is the option's ID.
	ModelMethod string `json:"chooser,omitempty"`
	ModelOption string `json:"option,omitempty"`

	OpenCalls []*OpenCall `json:"tools,omitempty"`
	// Unanswered has the requests for permission that are waiting for an answer, oldest first.
	Unanswered []*PermissionRequest `json:"asked,omitempty"`
	// PermissionCount is the number of requests for permission so far.
	PermissionCount int `json:"requests,omitempty"`
	// Reply is the agent's text since it last called a tool.
	Reply string `json:"reply,omitempty"`
	// Acted means that the agent has said or done something in this turn.
	Acted     bool `json:"acted,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`

	// Done means that the turn is over. It then normally has a StopReason or an Error.
	Done bool `json:"done,omitempty"`
	// Reusable means that the agent responded to the prompt, so that its process can take another turn.
	Reusable   bool   `json:"fit,omitempty"`
	StopReason string `json:"stop_reason,omitempty"`
	Error      string `json:"error,omitempty"`
}

// Prompt begins a turn with an agent that already has the session open. For a new process, use Start.
func (c *Client) Prompt(setup *Setup) {
	c.call(methodPrompt, object{
		"sessionId": c.Session,
		"prompt":    []object{{"type": "text", "text": setup.Prompt}},
	})
}

// Receive handles one line of the agent's stdout, and returns the events that it causes. A line that is not a message
// is ignored, because programs print banners there.
func (c *Client) Receive(setup *Setup, line []byte) []turnlog.Event {
	var msg message
	if c.Done || json.Unmarshal(line, &msg) != nil {
		return nil
	}
	if len(msg.ID) > maxTitle || len(c.Outbox) > len(setup.Prompt)*maxEscapeLength+maxBacklog {
		c.Fail("the agent sends requests faster than it reads the responses")
		return nil
	}

	isRequest := msg.Method != "" && isPresent(msg.ID)
	switch {
	case msg.Method == "" && string(msg.ID) == strconv.FormatInt(c.PendingID, 10):
		return c.handleResponse(setup, &msg)
	case msg.Method == "session/update" && c.PendingMethod == methodPrompt:
		// The updates that come before the prompt only replay the history of a loaded session.
		events := c.handleUpdate(msg.Params)
		if len(events) > 0 && events[0].Type != turnlog.TypeUsage {
			c.Acted = true
		}
		return events
	case isRequest && msg.Method == "session/request_permission":
		return c.handlePermissionRequest(setup, &msg)
	case isRequest:
		c.send(object{"id": msg.ID, "error": object{"code": codeMethodNotFound, "message": "Method not found"}})
	}
	return nil
}

func (c *Client) handleResponse(setup *Setup, msg *message) []turnlog.Event {
	if c.PendingMethod != methodPrompt {
		return c.continueHandshake(setup, msg)
	}

	c.Reusable = true
	if failure := msg.failure(); failure != "" {
		c.Fail("the agent failed: %s", failure)
	}
	c.Done = true
	c.StopReason = truncate(decode[result](msg.Result).StopReason, maxTitle)
	return c.CancelPermissionRequests()
}

// Fail ends the turn with an error, unless the turn is already over.
func (c *Client) Fail(format string, args ...any) {
	if c.Done {
		return
	}
	c.Done = true
	c.Error = truncate(fmt.Sprintf(format, args...), maxError)
}

// Cancel asks the agent to stop. If the prompt has not been sent yet, the turn is over at once.
func (c *Client) Cancel() []turnlog.Event {
	if c.Cancelled || c.Done {
		return nil
	}
	c.Cancelled = true
	if c.PendingMethod == methodPrompt {
		c.send(object{"method": "session/cancel", "params": object{"sessionId": c.Session}})
	} else {
		c.Done = true
	}
	return c.CancelPermissionRequests()
}

// OutboxEnd returns the length that the agent's stdin will have once the outbox has been written.
func (c *Client) OutboxEnd() int64 { return c.OutboxOffset + int64(len(c.Outbox)) }

// Acknowledge drops from the outbox the bytes that have been written, up to an offset in the agent's stdin.
func (c *Client) Acknowledge(offset int64) {
	written := offset - c.OutboxOffset
	if written > 0 && written <= int64(len(c.Outbox)) {
		c.Outbox = c.Outbox[written:]
		c.OutboxOffset = offset
	}
}

// truncate returns at most limit bytes of a text, as valid UTF-8.
func truncate(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// firstN returns at most limit items.
func firstN[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }
