package paddock

import (
	"context"
	"net/http"
	"time"
)

// AgentSettings choose a coding agent. Every field is optional.
type AgentSettings struct {
	Harness    string      `json:"harness,omitempty" doc:"A name from the catalogue, or acp:COMMAND for any program that speaks ACP"`
	Model      string      `json:"model,omitempty" doc:"As the harness names it; PROVIDER/MODEL for one that has several providers. The default is the harness's own."`
	BaseURL    string      `json:"base_url,omitempty" doc:"Where the model's API is, in place of its provider's"`
	MCPServers []MCPServer `json:"mcp_servers,omitempty" doc:"Tools for the agent"`
}

// MCPServer is an MCP server for an agent to use. It has a URL or a command.
type MCPServer struct {
	Name    string `json:"name"`
	URL     string `json:"url,omitempty" doc:"Of one that speaks HTTP"`
	Command string `json:"command,omitempty" doc:"A line of shell that starts one in the sandbox"`
}

// Harness is an entry of the catalogue of coding agents.
type Harness struct {
	Name      string     `json:"name"`
	Title     string     `json:"title"`
	Packages  []string   `json:"packages" nullable:"false" doc:"What is installed, with its version. It is empty if the template must have the program."`
	Command   string     `json:"command"`
	Default   bool       `json:"default"`
	Tested    bool       `json:"tested" doc:"Paddock's own tests run it"`
	Limit     string     `json:"limit,omitempty" doc:"What stands in the way of using it, or of keeping its key outside the sandbox"`
	Providers []Provider `json:"providers" nullable:"false"`
}

// Provider is a service that has models.
type Provider struct {
	Name   string `json:"name"`
	Secret string `json:"secret" doc:"The name of the secret with its key, and of the variable that gets the placeholder"`
	URL    string `json:"url"`
}

// The ways to answer an agent that asks for permission.
const (
	PermissionsAllow = "allow"
	PermissionsAsk   = "ask"
	PermissionsDeny  = "deny"
)

// PromptRequest starts a turn. Its settings default to those of the session's last turn, and else to the sandbox's.
type PromptRequest struct {
	Prompt      string   `json:"prompt"`
	Session     string   `json:"session,omitempty" doc:"The conversation to go on with, or to begin; the default is main"`
	Turn        string   `json:"turn,omitempty" doc:"The caller's own ID for the turn. A prompt that is repeated under it returns the same turn, and never runs again."`
	Cwd         string   `json:"cwd,omitempty" doc:"Where a new session works; the default is the sandbox's repository, or else its usual folder"`
	Timeout     Duration `json:"timeout,omitempty" doc:"How long it may run, not counting pauses; the default is a day"`
	Permissions string   `json:"permissions,omitempty" doc:"allow, which is the default; ask, for a person to answer; or deny"`
	AgentSettings
}

// The states of a turn. The last five are ends.
const (
	TurnQueued    = "queued"
	TurnRunning   = "running"
	TurnWaiting   = "waiting"
	TurnCompleted = "completed"
	TurnFailed    = "failed"
	TurnCancelled = "cancelled"
	TurnTimedOut  = "timed_out"
	TurnLost      = "lost"
)

// Turn is one prompt, and all that the agent does about it.
type Turn struct {
	ID         string        `json:"id"`
	Sandbox    string        `json:"sandbox"`
	Session    string        `json:"session"`
	Number     int64         `json:"number" doc:"Counts the session's turns, in the sandbox and its kin"`
	Name       string        `json:"name,omitempty" doc:"The ID that its caller gave it"`
	Previous   string        `json:"previous,omitempty" doc:"The turn that it went on from, which after a rewind is not the one before"`
	Harness    string        `json:"harness"`
	Model      string        `json:"model,omitempty"`
	Prompt     string        `json:"prompt" doc:"Its start. The first event has all of it."`
	State      string        `json:"state" enum:"queued,running,waiting,completed,failed,cancelled,timed_out,lost" doc:"queued, running, or waiting for a person; then completed, failed, cancelled, timed_out or lost"`
	StopReason string        `json:"stop_reason,omitempty" doc:"As the agent gave it: end_turn, max_tokens, max_turn_requests, refusal or cancelled"`
	Error      string        `json:"error,omitempty" doc:"Why it did not complete"`
	Reply      string        `json:"reply" doc:"The agent's last message, up to 64 KiB"`
	Pending    []Permission  `json:"pending" nullable:"false" doc:"The requests that wait for an answer"`
	Files      []ChangedFile `json:"files" nullable:"false" doc:"The first 1000 files that it changed, but for the harness's own, caches and those within .git"`
	MoreFiles  bool          `json:"more_files,omitempty"`
	Tokens     Tokens        `json:"tokens" doc:"What the gateway counted in the sandbox while it ran"`
	Cost       float64       `json:"cost" doc:"Of all that the sandbox used while it ran, at the operator's prices"`
	Before     string        `json:"before,omitempty" doc:"The snapshot of the files that it began with; absent for the template's"`
	Checkpoint string        `json:"checkpoint,omitempty" doc:"The snapshot of the machine and the conversation at its end"`
	Unsaved    string        `json:"unsaved,omitempty" doc:"Why it has no checkpoint or list of files, where it should"`
	Events     int64         `json:"events" doc:"The number of its newest event"`
	TraceID    string        `json:"trace_id"`
	CreatedAt  time.Time     `json:"created_at"`
	StartedAt  *time.Time    `json:"started_at"`
	EndedAt    *time.Time    `json:"ended_at"`
}

// ChangedFile is a file that a turn changed.
type ChangedFile struct {
	Path string `json:"path"`
	Type string `json:"type" enum:"added,changed,removed"`
}

// TurnFilter selects turns. Empty fields select all.
type TurnFilter struct {
	Sandbox, Session string
	// Unended keeps to those that are queued, running or waiting.
	Unended bool
}

// PermissionAnswer answers a request for permission.
type PermissionAnswer struct {
	Request string `json:"request,omitempty" doc:"The default is the oldest that waits"`
	Deny    bool   `json:"deny,omitempty"`
	Always  bool   `json:"always,omitempty" doc:"Have the agent remember the answer, if it offers to"`
}

// ListHarnesses returns the catalogue of coding agents.
func (c *Client) ListHarnesses(ctx context.Context) ([]Harness, error) {
	return list[Harness](ctx, c, "/v1/harnesses", params())
}

// Prompt starts a turn, which goes on whether or not anyone follows it. It waits for any earlier turn of its session.
func (s *Sandbox) Prompt(ctx context.Context, req PromptRequest) (*Turn, error) {
	if err := checkText([]string{req.Prompt}); err != nil {
		return nil, err
	}
	return fetch[Turn](ctx, s.client, request{method: http.MethodPost, path: s.path + "/turns", json: req})
}

// Turn finds a turn by its ID, the ID that its caller gave it, its number, or "last". session may be empty.
func (s *Sandbox) Turn(ctx context.Context, session, ref string) (*Turn, error) {
	return fetch[Turn](ctx, s.client, request{method: http.MethodGet, path: s.path + "/turns" + segment(ref), query: params("session", session)})
}

// ListTurns returns turns, oldest first.
func (c *Client) ListTurns(ctx context.Context, filter TurnFilter) ([]Turn, error) {
	query := params("sandbox", filter.Sandbox, "session", filter.Session)
	if filter.Unended {
		query.Set("unended", "true")
	}
	return list[Turn](ctx, c, "/v1/turns", query)
}

// Turn returns a turn as it is now.
func (c *Client) Turn(ctx context.Context, id string) (*Turn, error) {
	return fetch[Turn](ctx, c, request{method: http.MethodGet, path: "/v1/turns" + segment(id)})
}

// WaitTurn returns a turn when it has ended.
func (c *Client) WaitTurn(ctx context.Context, id string) (*Turn, error) {
	turn, err := c.Turn(ctx, id)
	if err != nil || turn.EndedAt != nil {
		return turn, err
	}
	return c.FollowTurn(ctx, id, turn.Events, nil)
}

// FollowTurn calls fn with each event whose number is above after, once and in order, and returns the turn when it has ended.
func (c *Client) FollowTurn(ctx context.Context, id string, after int64, fn func(TurnEvent) error) (*Turn, error) {
	return followLog[Turn](ctx, c, "/v1/turns"+segment(id)+"/events", after, fn)
}

// CancelTurn stops a turn, and returns it when it has ended.
func (c *Client) CancelTurn(ctx context.Context, id string) (*Turn, error) {
	return fetch[Turn](ctx, c, request{method: http.MethodPost, path: "/v1/turns" + segment(id) + "/cancel"})
}

// AnswerTurn answers an agent's request for permission.
func (c *Client) AnswerTurn(ctx context.Context, id string, answer PermissionAnswer) (*Turn, error) {
	return fetch[Turn](ctx, c, request{method: http.MethodPost, path: "/v1/turns" + segment(id) + "/answer", json: answer})
}
