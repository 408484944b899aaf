package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const turnPath = "/v1/turns/{turn}"

type (
	// InTurn is the path of a call about one turn.
	InTurn struct {
		Turn string `path:"turn" doc:"Its ID"`
	}
	promptInput struct {
		InSandbox

		Body paddock.PromptRequest
	}
	promptOutput struct {
		Status int
		Body   paddock.Turn
	}
	findTurnInput struct {
		InSandbox

		Turn    string `path:"turn" doc:"Its ID, the ID that its caller gave it, its number, or last"`
		Session string `query:"session" doc:"The default is any"`
	}
	listTurnsInput struct {
		Paging
		Ordering

		Sandbox string `query:"sandbox" doc:"A name, or an ID that may be a deleted sandbox's"`
		Session string `query:"session"`
		Unended bool   `query:"unended" doc:"Only those that are queued, running or waiting"`
	}
	followTurnInput struct {
		InTurn
		InLog
	}
	answerInput struct {
		InTurn

		Body *paddock.PermissionAnswer
	}
)

func (s *server) turnRoutes() {
	handle(s, operation("GET /v1/harnesses", "list-harnesses", "List the catalogue of coding agents"),
		func(ctx context.Context, _ *struct{}) (*reply[paddock.Page[paddock.Harness]], error) {
			return answer(wholeList(s.harnessInfo))(s.Agents.Harnesses(caller(ctx)))
		})
	prompt := operation("POST "+sandboxPath+"/turns", "prompt", "Give an agent a prompt, which starts a turn")
	prompt.DefaultStatus = http.StatusCreated
	prompt.Description = "It returns at once. If the session already has a turn of that ID, that one is returned, with status 200."
	handle(s, prompt, s.prompt)
	handle(s, operation("GET "+sandboxPath+"/turns/{turn}", "find-turn", "Find a turn of a sandbox or its kin"),
		func(ctx context.Context, in *findTurnInput) (*reply[paddock.Turn], error) {
			return answer(turnInfo)(s.Agents.Find(ctx, in.target(ctx), in.Session, in.Turn))
		})
	handle(s, operation("GET /v1/turns", "list-turns", "List turns"),
		func(ctx context.Context, in *listTurnsInput) (*reply[paddock.Page[paddock.Turn]], error) {
			return pageOf(in.Paging,
				func(page database.Page) ([]*agents.Turn, error) {
					return s.Agents.List(ctx, caller(ctx), database.JobFilter{Sandbox: in.Sandbox, Session: in.Session, Active: in.Unended, NewestFirst: in.backward()}, page)
				},
				func(turn *agents.Turn) (time.Time, string) { return turn.CreatedAt, turn.ID },
				turnInfo)
		})
	handle(s, operation("GET "+turnPath, "get-turn", "Show a turn"),
		func(ctx context.Context, in *InTurn) (*reply[paddock.Turn], error) {
			return answer(turnInfo)(s.Agents.Get(ctx, caller(ctx), in.Turn))
		})
	handleStream(s, logOperation[paddock.TurnEvent, paddock.Turn](s, turnPath, "follow-turn", "Follow a turn's log from any event on"), eventsType,
		func(w http.ResponseWriter, r *http.Request, in *followTurnInput) error {
			turn, err := s.Agents.Get(r.Context(), caller(r.Context()), in.Turn)
			if err != nil {
				return err
			}
			return serveLog(w, r, in.InLog, s.Agents.Jobs, turn, turnEventInfo, turnInfo)
		})
	handle(s, operation("POST "+turnPath+"/cancel", "cancel-turn", "Stop a turn, and wait until it has ended"),
		func(ctx context.Context, in *InTurn) (*reply[paddock.Turn], error) {
			return answer(turnInfo)(s.Agents.Cancel(ctx, caller(ctx), in.Turn))
		})
	handle(s, operation("POST "+turnPath+"/answer", "answer-turn", "Answer an agent's request for permission"),
		func(ctx context.Context, in *answerInput) (*reply[paddock.Turn], error) {
			return answer(turnInfo)(s.Agents.Answer(ctx, caller(ctx), in.Turn, answerOf(body(in.Body))))
		})
}

func (s *server) prompt(ctx context.Context, in *promptInput) (*promptOutput, error) {
	req := in.Body
	turn, created, err := s.Agents.Prompt(ctx, in.target(ctx), agents.Request{
		Prompt: req.Prompt, Session: req.Session, Name: req.Turn, Cwd: req.Cwd, Timeout: time.Duration(req.Timeout), Permissions: req.Permissions,
		Agent: lifecycle.AgentOf(req.AgentSettings),
	})
	if err != nil {
		return nil, err
	}
	return &promptOutput{Status: createdOrFound(created), Body: turnInfo(turn)}, nil
}

func turnInfo(turn *agents.Turn) paddock.Turn {
	p := &turn.Progress
	info := paddock.Turn{
		ID: turn.ID, Sandbox: turn.Sandbox, Session: turn.Session, Number: turn.Number, Name: turn.Name, Previous: p.Previous,
		Harness: p.Agent.Harness, Model: p.Agent.Model, Prompt: p.Prompt, State: p.CurrentState(), StopReason: p.Client.StopReason, Error: p.Error, Reply: p.Client.Reply,
		Pending: each(p.Client.Unanswered, pendingPermissionInfo),
		Files:   each(p.Files, changedFileInfo), MoreFiles: p.MoreFiles, Before: p.Before, Checkpoint: p.Checkpoint, Unsaved: p.Unsaved,
		Events: turn.Entries, TraceID: turn.Origin.TraceID, CreatedAt: turn.CreatedAt, StartedAt: optionalTime(p.StartedAt), EndedAt: optionalTime(turn.EndedAt),
	}
	if turn.Ended() {
		info.Tokens = paddock.Tokens(p.Used.Tokens)
		info.Cost = p.Used.Cost
	}
	return info
}

func agentInfo(a *sandbox.Agent) *paddock.AgentSettings {
	if a == nil {
		return nil
	}
	return &paddock.AgentSettings{Harness: a.Harness, Model: a.Model, BaseURL: a.BaseURL, MCPServers: each(a.MCP, func(m sandbox.MCP) paddock.MCPServer { return paddock.MCPServer(m) })}
}

func (s *server) harnessInfo(h *catalog.Harness) paddock.Harness {
	return paddock.Harness{
		Name: h.Name, Title: h.Title, Packages: append([]string{}, h.NPM...), Command: h.Command, Default: h.Name == s.Agents.Catalog.Default, Tested: h.Tested, Limit: h.Limit,
		Providers: each(h.Providers, func(p *catalog.Provider) paddock.Provider {
			return paddock.Provider{Name: p.Name, Secret: p.Secret, URL: p.URL}
		}),
	}
}
