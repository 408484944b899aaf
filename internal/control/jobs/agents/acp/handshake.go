package acp

import (
	"cmp"
	"encoding/json"

	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
)

// A new agent process gets these calls, each after the response to the last:
//
//	initialize → load or create the session → set the mode → select the model → prompt

const protocolVersion = 1

// result has the fields that the client reads from the response to any of its calls.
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

// Start begins a turn with an agent that has just been started. If the client has a Session, the agent loads it.
func (c *Client) Start() {
	c.call(methodInitialize, object{
		"protocolVersion": protocolVersion,
		"clientInfo":      object{"name": "paddock", "version": "1"},
		// The agent runs inside the sandbox, so it needs no help to reach files or to run commands.
		"clientCapabilities": object{
			"fs":       object{"readTextFile": false, "writeTextFile": false},
			"terminal": false,
		},
	})
}

// continueHandshake handles the response to a call that comes before the prompt, and makes the next call.
func (c *Client) continueHandshake(setup *Setup, msg *message) []turnlog.Event {
	if failure := msg.failure(); failure != "" {
		if c.PendingMethod == methodLoadSession {
			return c.replaceSession(setup, failure)
		}
		c.Fail("the agent refused %s: %s", c.PendingMethod, failure)
		return nil
	}

	res := decode[result](msg.Result)
	switch c.PendingMethod {
	case methodInitialize:
		return c.initialized(setup, &res)
	case methodNewSession, methodLoadSession:
		c.sessionOpened(setup, &res)
	case methodSetMode:
		c.selectModel(setup)
	default:
		c.Prompt(setup)
	}
	return nil
}

func (c *Client) initialized(setup *Setup, res *result) []turnlog.Event {
	switch {
	case res.ProtocolVersion != protocolVersion:
		c.Fail("the agent speaks version %d of ACP, but Paddock speaks version %d", res.ProtocolVersion, protocolVersion)
	case c.Session == "":
		c.openSession(setup, methodNewSession)
	case res.AgentCapabilities.LoadSession:
		c.openSession(setup, methodLoadSession)
	default:
		return c.replaceSession(setup, "it cannot load a session")
	}
	return nil
}

// replaceSession starts a new conversation in place of a session that the agent cannot load, and tells the user.
func (c *Client) replaceSession(setup *Setup, reason string) []turnlog.Event {
	c.Session = ""
	c.openSession(setup, methodNewSession)
	notice := "the agent was restarted and has forgotten the conversation: " + truncate(reason, maxTitle)
	return []turnlog.Event{{Type: turnlog.TypeNotice, Text: notice}}
}

func (c *Client) openSession(setup *Setup, method string) {
	servers := []object{}
	for _, server := range setup.MCP {
		servers = append(servers, server.describe())
	}
	params := object{"cwd": setup.Cwd, "mcpServers": servers}
	if method == methodLoadSession {
		params["sessionId"] = c.Session
	}
	c.call(method, params)
}

func (s MCPServer) describe() object {
	if s.URL != "" {
		return object{"type": "http", "name": s.Name, "url": s.URL, "headers": []object{}}
	}
	env := []object{}
	for name, value := range s.Env {
		env = append(env, object{"name": name, "value": value})
	}
	return object{"name": s.Name, "command": "/bin/sh", "args": []string{"-c", s.Command}, "env": env}
}

func (c *Client) sessionOpened(setup *Setup, res *result) {
	if c.PendingMethod == methodNewSession && (res.SessionID == "" || len(res.SessionID) > maxTitle) {
		c.Fail("the agent did not return a usable session ID")
		return
	}
	c.Session = cmp.Or(c.Session, res.SessionID)

	// ACP has two ways to select a model. The response says which of them this agent supports.
	if isPresent(res.Models) {
		c.ModelMethod = methodSetModel
	}
	for _, option := range res.ConfigOptions {
		if option.Category == "model" {
			c.ModelMethod = methodSetOption
			c.ModelOption = truncate(option.ID, maxTitle)
		}
	}

	// The mode is set for a loaded session too, because some agents do not save it.
	if setup.Mode != "" {
		c.call(methodSetMode, object{"sessionId": c.Session, "modeId": setup.Mode})
		return
	}
	c.selectModel(setup)
}

// selectModel selects the turn's model, or goes straight on to the prompt if there is nothing to select.
func (c *Client) selectModel(setup *Setup) {
	switch {
	case setup.Model == "" || c.ModelMethod == "":
		c.Prompt(setup)
	case c.ModelMethod == methodSetOption:
		c.call(methodSetOption, object{"sessionId": c.Session, "configId": c.ModelOption, "value": setup.Model})
	default:
		c.call(methodSetModel, object{"sessionId": c.Session, "modelId": setup.Model})
	}
}
