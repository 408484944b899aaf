package paddock

import (
	"context"
	"time"
)

// AgentSettings select and configure a coding agent. Every field is optional.
type AgentSettings struct {
	Harness    string      `json:"harness,omitempty" doc:"The coding agent: a name from the catalog, or acp:COMMAND for any program that speaks ACP"`
	Model      string      `json:"model,omitempty" doc:"The model, as the harness names it. Write PROVIDER/MODEL if the harness has several providers. By default the harness chooses."`
	BaseURL    string      `json:"base_url,omitempty" doc:"The URL of the model's API, if it is not the provider's usual one"`
	MCPServers []MCPServer `json:"mcp_servers,omitempty" doc:"MCP servers whose tools the coding agent may use"`
}

// MCPServer is an MCP server for a coding agent to use. Set either URL or Command.
type MCPServer struct {
	Name    string `json:"name"`
	URL     string `json:"url,omitempty" doc:"The URL of an MCP server that uses HTTP"`
	Command string `json:"command,omitempty" doc:"A shell command that starts an MCP server in the sandbox"`
}

// Harness is an entry in the catalog of coding agents. It says how to install and start an agent.
type Harness struct {
	Name      string     `json:"name"`
	Title     string     `json:"title"`
	Packages  []string   `json:"packages" nullable:"false" doc:"The packages that are installed, with their versions. If the list is empty, the template must already contain the program."`
	Command   string     `json:"command"`
	Default   bool       `json:"default" doc:"Whether this harness is used when none is named"`
	Tested    bool       `json:"tested" doc:"Whether Paddock's own tests run this harness"`
	Limit     string     `json:"limit,omitempty" doc:"A known obstacle to using the harness, or to keeping its API key outside the sandbox"`
	Providers []Provider `json:"providers" nullable:"false"`
}

// Provider is a service that hosts models.
type Provider struct {
	Name   string `json:"name"`
	Secret string `json:"secret" doc:"The name of the secret that holds the provider's API key. The environment variable of the same name gets the placeholder."`
	URL    string `json:"url"`
}

// The values of PromptRequest.Permissions, which decide what happens when a coding agent asks for permission.
const (
	PermissionsAllow = "allow"
	PermissionsAsk   = "ask"
	PermissionsDeny  = "deny"
)

// PromptRequest starts a turn. Settings that are left out come from the session's last turn, or else from the sandbox.
type PromptRequest struct {
	Prompt      string   `json:"prompt"`
	Session     string   `json:"session,omitempty" doc:"The session to continue or start. The default is main."`
	Turn        string   `json:"turn,omitempty" doc:"Your own ID for the turn. Repeating a prompt with the same ID returns the same turn and does not run it again."`
	Cwd         string   `json:"cwd,omitempty" doc:"The working directory of a new session. The default is the sandbox's repository, or else its default working directory."`
	Timeout     Duration `json:"timeout,omitempty" doc:"How long the turn may run, not counting pauses. The default is one day."`
	Permissions string   `json:"permissions,omitempty" doc:"How to answer the coding agent's permission requests: allow (the default), deny, or ask to wait for a person"`
	AgentSettings
}

// The states of a turn. The last five are final.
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

// Turn is one prompt and a coding agent's work on it.
type Turn struct {
	ID         string        `json:"id"`
	Sandbox    string        `json:"sandbox"`
	Session    string        `json:"session"`
	Number     int64         `json:"number" doc:"The turn's position in its session, counted across the sandbox's lineage"`
	Name       string        `json:"name,omitempty" doc:"The ID that the caller gave the turn"`
	Previous   string        `json:"previous,omitempty" doc:"The turn that this turn continued from. After a rewind, that is not the preceding turn."`
	Harness    string        `json:"harness"`
	Model      string        `json:"model,omitempty"`
	Prompt     string        `json:"prompt" doc:"The beginning of the prompt. The turn's first event has the full text."`
	State      string        `json:"state" enum:"queued,running,waiting,completed,failed,cancelled,timed_out,lost" doc:"queued, running or waiting (for a person) while the turn is active; then completed, failed, cancelled, timed_out or lost"`
	StopReason string        `json:"stop_reason,omitempty" doc:"Why the coding agent says it stopped: end_turn, max_tokens, max_turn_requests, refusal or cancelled"`
	Error      string        `json:"error,omitempty" doc:"Why the turn did not complete"`
	Reply      string        `json:"reply" doc:"The coding agent's last message, up to 64 KiB"`
	Pending    []Permission  `json:"pending" nullable:"false" doc:"The permission requests that are waiting for an answer"`
	Files      []ChangedFile `json:"files" nullable:"false" doc:"The first 1000 files that the turn changed, excluding the harness's own files, caches and files in .git"`
	MoreFiles  bool          `json:"more_files,omitempty" doc:"Whether the turn changed more files than are listed"`
	Tokens     Tokens        `json:"tokens" doc:"The model tokens that the gateway counted for the sandbox during the turn"`
	Cost       float64       `json:"cost" doc:"The cost of everything that the sandbox used during the turn, at the operator's prices"`
	Before     string        `json:"before,omitempty" doc:"The snapshot of the files at the start of the turn. Absent if they were still the template's."`
	Checkpoint string        `json:"checkpoint,omitempty" doc:"The snapshot of the sandbox and the conversation at the end of the turn"`
	Unsaved    string        `json:"unsaved,omitempty" doc:"Why the turn's checkpoint or list of files could not be saved"`
	Events     int64         `json:"events" doc:"The number of the turn's latest event"`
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

// TurnFilter selects turns. Empty fields match every turn.
type TurnFilter struct {
	Sandbox, Session string
	// Unended selects only the turns that are queued, running or waiting.
	Unended bool
}

// PermissionAnswer answers a coding agent's permission request. By default it allows the request.
type PermissionAnswer struct {
	Request string `json:"request,omitempty" doc:"The ID of the request to answer. The default is the oldest pending request."`
	Deny    bool   `json:"deny,omitempty" doc:"Denies the request instead of allowing it"`
	Always  bool   `json:"always,omitempty" doc:"Asks the coding agent to remember the answer, if it offers to"`
}

// ListHarnesses returns the catalog of coding agents.
func (c *Client) ListHarnesses(ctx context.Context) ([]Harness, error) {
	return list[Harness](ctx, c, "/v1/harnesses", params())
}

// Prompt starts a turn and returns without waiting for it. The turn runs on the server, after any earlier turn of its
// session. Use [Client.FollowTurn] or [Client.WaitTurn] to get the result.
func (s *Sandbox) Prompt(ctx context.Context, req PromptRequest) (*Turn, error) {
	if err := checkUTF8([]string{req.Prompt}); err != nil {
		return nil, err
	}
	return fetch[Turn](ctx, s.client, post(s.path+"/turns", req))
}

// Turn finds a turn by its ID, by the ID that its caller gave it, by its number, or as "last". An empty session matches
// any session.
func (s *Sandbox) Turn(ctx context.Context, session, ref string) (*Turn, error) {
	return fetch[Turn](ctx, s.client, get(s.path+"/turns"+segment(ref)).withQuery(params("session", session)))
}

// ListTurns returns the turns that match the filter, oldest first.
func (c *Client) ListTurns(ctx context.Context, filter TurnFilter) ([]Turn, error) {
	query := params("sandbox", filter.Sandbox, "session", filter.Session)
	if filter.Unended {
		query.Set("unended", "true")
	}
	return list[Turn](ctx, c, "/v1/turns", query)
}

// Turn returns the current state of a turn.
func (c *Client) Turn(ctx context.Context, id string) (*Turn, error) {
	return fetch[Turn](ctx, c, get("/v1/turns"+segment(id)))
}

// WaitTurn waits for a turn to end, and returns it.
func (c *Client) WaitTurn(ctx context.Context, id string) (*Turn, error) {
	turn, err := c.Turn(ctx, id)
	if err != nil || turn.EndedAt != nil {
		return turn, err
	}
	return c.FollowTurn(ctx, id, turn.Events, nil)
}

// FollowTurn calls fn with each event numbered above after, once and in order. It returns the turn when the turn ends.
// fn may be nil.
func (c *Client) FollowTurn(ctx context.Context, id string, after int64, fn func(TurnEvent) error) (*Turn, error) {
	return followLog[Turn](ctx, c, "/v1/turns"+segment(id)+"/events", after, fn)
}

// CancelTurn cancels a turn, waits for it to end, and returns it.
func (c *Client) CancelTurn(ctx context.Context, id string) (*Turn, error) {
	return fetch[Turn](ctx, c, post("/v1/turns"+segment(id)+"/cancel", nil))
}

// AnswerTurn answers a coding agent's permission request.
func (c *Client) AnswerTurn(ctx context.Context, id string, answer PermissionAnswer) (*Turn, error) {
	return fetch[Turn](ctx, c, post("/v1/turns"+segment(id)+"/answer", answer))
}
