// Package acp is the client's side of one turn of the Agent Client Protocol, as a value that can be stored between any two
// messages. It does no I/O: lines go in, and events and bytes to send come out. All that the agent says is bounded.
package acp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const protocolVersion = 1

// The methods that it calls, which are also the phases of a turn.
const (
	initialize = "initialize"
	newSession = "session/new"
	load       = "session/load"
	setMode    = "session/set_mode"
	setOption  = "session/set_config_option"
	setModel   = "session/set_model"
	prompt     = "session/prompt"
)

// Setup is what a turn asks of the agent. It is not stored with the client.
type Setup struct {
	Prompt, Cwd string
	// Mode and Model, if set, are chosen where the agent offers that.
	Mode, Model string
	MCP         []Server
	// Permissions is one of the SDK's constants.
	Permissions string
}

// Server is an MCP server, with a URL or else a line of shell and its variables.
type Server struct {
	Name, URL, Command string
	Env                map[string]string
}

// Client is part of a stored format: add, but never rename.
type Client struct {
	// Session is the agent's ID of the conversation.
	Session string `json:"session,omitempty"`
	// Out is what is still to be written to the agent's stdin, from the offset Sent on.
	Out  []byte `json:"out,omitempty"`
	Sent int64  `json:"sent"`

	// Calling is the method whose reply it waits for, under the ID Call.
	Calling string `json:"calling,omitempty"`
	Call    int64  `json:"call,omitempty"`
	// Chooser is the method by which the agent takes a model, and Option the name of that setting.
	Chooser string `json:"chooser,omitempty"`
	Option  string `json:"option,omitempty"`

	Tools []*Tool    `json:"tools,omitempty"`
	Asked []*Request `json:"asked,omitempty"`
	// Requests counts those for permission.
	Requests int `json:"requests,omitempty"`
	// Reply is the text since the last tool call.
	Reply string `json:"reply,omitempty"`
	// Acted says that the agent has said or done anything.
	Acted     bool `json:"acted,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`

	// Done says that the turn is over, with a StopReason or an Error. Fit says that the agent can take another.
	Done       bool   `json:"done,omitempty"`
	Fit        bool   `json:"fit,omitempty"`
	StopReason string `json:"stop_reason,omitempty"`
	Error      string `json:"error,omitempty"`
}

// Start begins a turn with an agent that has just been started. If the client has a Session, that is loaded.
func (c *Client) Start() {
	c.call(initialize, object{
		"protocolVersion": protocolVersion, "clientInfo": object{"name": "paddock", "version": "1"},
		// The agent is in the sandbox, and has its files and processes at hand.
		"clientCapabilities": object{"fs": object{"readTextFile": false, "writeTextFile": false}, "terminal": false},
	})
}

// Prompt begins a turn with an agent that has the session open.
func (c *Client) Prompt(s *Setup) {
	c.call(prompt, object{"sessionId": c.Session, "prompt": []object{{"type": "text", "text": s.Prompt}}})
}

// Acknowledge drops from Out what has been written, up to an offset.
func (c *Client) Acknowledge(offset int64) {
	if n := offset - c.Sent; n > 0 && n <= int64(len(c.Out)) {
		c.Out = c.Out[n:]
		c.Sent = offset
	}
}

// End is the offset in the agent's stdin after all that there is to send.
func (c *Client) End() int64 { return c.Sent + int64(len(c.Out)) }

// Fail ends the turn, unless it is over.
func (c *Client) Fail(format string, args ...any) {
	if !c.Done {
		c.Done = true
		c.Error = clip(fmt.Sprintf(format, args...), maxTitle*8)
	}
}

// Cancel asks the agent to stop. Before the prompt has been sent there is nothing to wait for.
func (c *Client) Cancel() (events []paddock.TurnEvent) {
	if c.Cancelled || c.Done {
		return nil
	} else if c.Cancelled, c.Done = true, c.Calling != prompt; !c.Done {
		c.send(object{"method": "session/cancel", "params": object{"sessionId": c.Session}})
	}
	return c.Withdraw()
}

type object map[string]any

func (c *Client) send(message object) {
	message["jsonrpc"] = "2.0"
	line, _ := json.Marshal(message) //nolint:errchkjson // it is made of strings, numbers and valid JSON
	c.Out = append(append(c.Out, line...), '\n')
}

// call takes its ID from its place in the input, which no other call to that process can have had.
func (c *Client) call(method string, params object) {
	c.Calling, c.Call = method, c.End()+1
	c.send(object{"id": c.Call, "method": method, "params": params})
}

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
	} `json:"error"`
}

// Receive takes a line of the agent's stdout. One that is no message is passed over, since programs print banners there.
func (c *Client) Receive(s *Setup, line []byte) []paddock.TurnEvent {
	var m message
	if c.Done || json.Unmarshal(line, &m) != nil {
		return nil
	}
	asks := len(m.ID) > 0 && string(m.ID) != "null"
	switch {
	case len(m.ID) > maxTitle || len(c.Out) > len(s.Prompt)*6+maxBacklog:
		c.Fail("the agent asks more than it listens")
	case m.Method == "" && string(m.ID) == fmt.Sprint(c.Call):
		return c.answered(s, &m)
	case m.Method == "session/update" && c.Calling == prompt: // before then, it is replaying the past
		events := c.update(m.Params)
		c.Acted = c.Acted || len(events) > 0 && events[0].Type != paddock.EventUsage
		return events
	case m.Method == "session/request_permission" && asks:
		return c.ask(s, &m)
	case m.Method != "" && asks:
		c.send(object{"id": m.ID, "error": object{"code": -32601, "message": "Method not found"}})
	}
	return nil
}

type result struct {
	ProtocolVersion   int `json:"protocolVersion"`
	AgentCapabilities struct {
		LoadSession bool `json:"loadSession"`
	} `json:"agentCapabilities"`
	SessionID     string          `json:"sessionId"`
	Models        json.RawMessage `json:"models"`
	ConfigOptions []struct {
		ID       string `json:"id"`
		Category string `json:"category"`
	} `json:"configOptions"`
	StopReason string `json:"stopReason"`
}

// answered takes the reply to a call, and makes the next.
func (c *Client) answered(s *Setup, m *message) []paddock.TurnEvent {
	var r result
	_ = json.Unmarshal(m.Result, &r) // what is missing is found below
	failure := ""
	if m.Error != nil {
		failure = cmp.Or(m.Error.Message, "it gave no reason")
		if len(m.Error.Data) > 0 && string(m.Error.Data) != "null" {
			failure += ": " + string(m.Error.Data)
		}
	}
	switch {
	case c.Calling == prompt:
		c.Fit = true
		if failure != "" {
			c.Fail("the agent failed: %s", failure)
		}
		c.Done = true
		c.StopReason = clip(r.StopReason, maxTitle)
		return c.Withdraw()
	case c.Calling == load && failure != "":
		return c.forget(s, failure)
	case failure != "":
		c.Fail("the agent refused %s: %s", c.Calling, failure)
	case c.Calling == initialize && r.ProtocolVersion != protocolVersion:
		c.Fail("the agent speaks version %d of ACP, and Paddock speaks %d", r.ProtocolVersion, protocolVersion)
	case c.Calling == initialize && c.Session == "":
		c.open(s, newSession)
	case c.Calling == initialize && !r.AgentCapabilities.LoadSession:
		return c.forget(s, "it cannot load a session")
	case c.Calling == initialize:
		c.open(s, load)
	case c.Calling == newSession && (r.SessionID == "" || len(r.SessionID) > maxTitle):
		c.Fail("the agent gave its session no usable ID")
	default:
		c.configure(s, &r)
	}
	return nil
}

func (c *Client) forget(s *Setup, why string) []paddock.TurnEvent {
	c.Session = ""
	c.open(s, newSession)
	return []paddock.TurnEvent{{Type: paddock.EventNotice, Text: "the agent was started again and has forgotten the conversation: " + clip(why, maxTitle)}}
}

func (c *Client) open(s *Setup, method string) {
	servers := []object{}
	for _, server := range s.MCP {
		env := []object{}
		for name, value := range server.Env {
			env = append(env, object{"name": name, "value": value})
		}
		described := object{"name": server.Name, "command": "/bin/sh", "args": []string{"-c", server.Command}, "env": env}
		if server.URL != "" {
			described = object{"type": "http", "name": server.Name, "url": server.URL, "headers": []object{}}
		}
		servers = append(servers, described)
	}
	params := object{"cwd": s.Cwd, "mcpServers": servers}
	if method == load {
		params["sessionId"] = c.Session
	}
	c.call(method, params)
}

// configure sets the mode after a load too, which some agents forget, then the model, and then prompts.
func (c *Client) configure(s *Setup, r *result) {
	opened := c.Calling == newSession || c.Calling == load
	if opened {
		c.Session = cmp.Or(c.Session, r.SessionID)
		if len(r.Models) > 0 && string(r.Models) != "null" {
			c.Chooser = setModel
		}
		for _, option := range r.ConfigOptions {
			if option.Category == "model" {
				c.Chooser = setOption
				c.Option = clip(option.ID, maxTitle)
			}
		}
	}
	switch {
	case opened && s.Mode != "":
		c.call(setMode, object{"sessionId": c.Session, "modeId": s.Mode})
	case s.Model == "" || c.Chooser == "" || slices.Contains([]string{setOption, setModel}, c.Calling):
		c.Prompt(s)
	case c.Chooser == setOption:
		c.call(setOption, object{"sessionId": c.Session, "configId": c.Option, "value": s.Model})
	default:
		c.call(setModel, object{"sessionId": c.Session, "modelId": s.Model})
	}
}
