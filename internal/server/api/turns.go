package api

import (
	"context"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/control/jobs/agents"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/turnlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const turnPath = "/v1/turns/{turn}"

// TurnRef names a turn in the path.
type TurnRef struct {
	Turn string `path:"turn" doc:"The turn's ID"`
}

func (s *server) addTurnRoutes() {
	handle(s, s.listHarnesses,
		newRoute("GET /v1/harnesses", "list-harnesses", "List the catalog of coding agents"))
	handle(s, s.prompt,
		newRoute("POST "+sandboxPath+"/turns", "prompt", "Start a turn by sending a prompt to a coding agent").
			withStatus(http.StatusCreated).
			withDescription("The response does not wait for the turn to end. If the session already has a turn with the "+
				"given ID, that turn is returned with status 200."))
	handle(s, s.findTurn,
		newRoute("GET "+sandboxPath+"/turns/{turn}", "find-turn", "Find a turn in a sandbox's lineage"))
	handle(s, s.listTurns,
		newRoute("GET /v1/turns", "list-turns", "List turns"))
	handle(s, s.getTurn,
		newRoute("GET "+turnPath, "get-turn", "Get a turn"))
	handleRaw(s, s.followTurn, eventsType,
		newJobLogRoute[paddock.TurnEvent, paddock.Turn](s, turnPath, "follow-turn", "Follow a turn's events"))
	handle(s, s.cancelTurn,
		newRoute("POST "+turnPath+"/cancel", "cancel-turn", "Cancel a turn, and wait for it to end"))
	handle(s, s.answerTurn,
		newRoute("POST "+turnPath+"/answer", "answer-turn", "Answer a coding agent's permission request"))
}

func (s *server) listHarnesses(ctx context.Context, _ *none) (*pageResponse[paddock.Harness], error) {
	harnesses, err := s.Agents.Harnesses(caller(ctx))
	return respondList(s.harnessInfo, harnesses, err)
}

func (s *server) prompt(
	ctx context.Context, in *sandboxInput[paddock.PromptRequest],
) (*statusResponse[paddock.Turn], error) {
	turn, created, err := s.Agents.Prompt(ctx, in.target(ctx), agents.Request{
		Prompt:      in.Body.Prompt,
		Session:     in.Body.Session,
		Name:        in.Body.Turn,
		Cwd:         in.Body.Cwd,
		Timeout:     time.Duration(in.Body.Timeout),
		Permissions: in.Body.Permissions,
		Agent:       lifecycle.AgentOf(in.Body.AgentSettings),
	})
	if err != nil {
		return nil, err
	}
	return createdOrExisting(turnInfo(turn), created), nil
}

type findTurnInput struct {
	SandboxRef

	Turn    string `path:"turn" doc:"The turn's ID, the ID that its caller gave it, its number, or last"`
	Session string `query:"session" doc:"The session to search. By default every session is searched."`
}

func (s *server) findTurn(ctx context.Context, in *findTurnInput) (*response[paddock.Turn], error) {
	turn, err := s.Agents.Find(ctx, in.target(ctx), in.Session, in.Turn)
	return respond(turnInfo, turn, err)
}

type listTurnsInput struct {
	Paging
	Ordering

	Sandbox string `query:"sandbox" doc:"A sandbox's name or ID. An ID works even after the sandbox has been deleted."`
	Session string `query:"session"`
	Unended bool   `query:"unended" doc:"Selects only the turns that are queued, running or waiting"`
}

func (s *server) listTurns(ctx context.Context, in *listTurnsInput) (*pageResponse[paddock.Turn], error) {
	filter := database.JobFilter{
		Sandbox:     in.Sandbox,
		Session:     in.Session,
		Active:      in.Unended,
		NewestFirst: in.newestFirst(),
	}
	fetch := func(page database.Page) ([]*agents.Turn, error) { return s.Agents.List(ctx, caller(ctx), filter, page) }
	sortKey := func(turn *agents.Turn) (time.Time, string) { return turn.CreatedAt, turn.ID }
	return respondPage(in.Paging, fetch, sortKey, turnInfo)
}

func (s *server) getTurn(ctx context.Context, in *TurnRef) (*response[paddock.Turn], error) {
	turn, err := s.Agents.Get(ctx, caller(ctx), in.Turn)
	return respond(turnInfo, turn, err)
}

type followTurnInput struct {
	TurnRef
	LogPosition
}

func (s *server) followTurn(w http.ResponseWriter, r *http.Request, in *followTurnInput) error {
	ctx := r.Context()
	turn, err := s.Agents.Get(ctx, caller(ctx), in.Turn)
	if err != nil {
		return err
	}
	return serveJobLog(w, r, in.LogPosition, s.Agents.Jobs, turn, turnEventInfo, turnInfo)
}

func (s *server) cancelTurn(ctx context.Context, in *TurnRef) (*response[paddock.Turn], error) {
	turn, err := s.Agents.Cancel(ctx, caller(ctx), in.Turn)
	return respond(turnInfo, turn, err)
}

type answerTurnInput struct {
	TurnRef

	Body *paddock.PermissionAnswer
}

func (s *server) answerTurn(ctx context.Context, in *answerTurnInput) (*response[paddock.Turn], error) {
	turn, err := s.Agents.Answer(ctx, caller(ctx), in.Turn, answerOf(valueOrZero(in.Body)))
	return respond(turnInfo, turn, err)
}

func turnInfo(turn *agents.Turn) paddock.Turn {
	progress := &turn.Progress
	info := paddock.Turn{
		ID:         turn.ID,
		Sandbox:    turn.Sandbox,
		Session:    turn.Session,
		Number:     turn.Number,
		Name:       turn.Name,
		Previous:   progress.Previous,
		Harness:    progress.Agent.Harness,
		Model:      progress.Agent.Model,
		Prompt:     progress.Prompt,
		State:      progress.CurrentState(),
		StopReason: progress.Client.StopReason,
		Error:      progress.Error,
		Reply:      progress.Client.Reply,
		Pending:    convertAll(progress.Client.Unanswered, pendingPermissionInfo),
		Files:      convertAll(progress.Files, changedFileInfo),
		MoreFiles:  progress.MoreFiles,
		Before:     progress.Before,
		Checkpoint: progress.Checkpoint,
		Unsaved:    progress.Unsaved,
		Events:     turn.Entries,
		TraceID:    turn.Origin.TraceID,
		CreatedAt:  turn.CreatedAt,
		StartedAt:  optionalTime(progress.StartedAt),
		EndedAt:    optionalTime(turn.EndedAt),
	}
	if turn.Ended() {
		info.Tokens = paddock.Tokens(progress.Used.Tokens)
		info.Cost = progress.Used.Cost
	}
	return info
}

func agentInfo(agent *sandbox.Agent) *paddock.AgentSettings {
	if agent == nil {
		return nil
	}
	return &paddock.AgentSettings{
		Harness:    agent.Harness,
		Model:      agent.Model,
		BaseURL:    agent.BaseURL,
		MCPServers: convertAll(agent.MCP, func(entry sandbox.MCP) paddock.MCPServer { return paddock.MCPServer(entry) }),
	}
}

func (s *server) harnessInfo(harness *catalog.Harness) paddock.Harness {
	return paddock.Harness{
		Name:      harness.Name,
		Title:     harness.Title,
		Packages:  nonNil(harness.NPM),
		Command:   harness.Command,
		Default:   harness.Name == s.Agents.Catalog.Default,
		Tested:    harness.Tested,
		Limit:     harness.Limit,
		Providers: convertAll(harness.Providers, providerInfo),
	}
}

func providerInfo(provider *catalog.Provider) paddock.Provider {
	return paddock.Provider{Name: provider.Name, Secret: provider.Secret, URL: provider.URL}
}

func answerOf(answer paddock.PermissionAnswer) acp.Answer {
	return acp.Answer{Request: answer.Request, Deny: answer.Deny, Always: answer.Always}
}

func turnEventInfo(event turnlog.Event) paddock.TurnEvent {
	info := paddock.TurnEvent{
		Number: event.Number,
		Time:   event.Time,
		Type:   event.Type,
		Text:   event.Text,
		Path:   event.Path,
		State:  event.State,
	}
	for _, step := range event.Plan {
		info.Plan = append(info.Plan, paddock.PlanStep{Text: step.Text, Status: step.Status})
	}
	if event.Tool != nil {
		info.Tool = new(toolUseInfo(*event.Tool))
	}
	if event.Permission != nil {
		info.Permission = new(permissionInfo(*event.Permission))
	}
	if event.Context != nil {
		info.Context = &paddock.Window{Used: event.Context.Used, Size: event.Context.Size}
	}
	if event.Tokens != nil {
		info.Tokens = new(paddock.Tokens(*event.Tokens))
	}
	return info
}

func toolUseInfo(call turnlog.ToolCall) paddock.ToolUse {
	return paddock.ToolUse{
		ID:     call.ID,
		Title:  call.Title,
		Kind:   call.Kind,
		Status: call.Status,
		Input:  call.Input,
		Output: call.Output,
	}
}

func permissionInfo(permission turnlog.Permission) paddock.Permission {
	return paddock.Permission{
		ID:     permission.ID,
		Tool:   toolUseInfo(permission.Tool),
		Answer: permission.Answer,
		By:     permission.By,
	}
}

func pendingPermissionInfo(request *acp.PermissionRequest) paddock.Permission {
	return permissionInfo(request.Permission)
}

func changedFileInfo(file agents.ChangedFile) paddock.ChangedFile {
	return paddock.ChangedFile{Path: file.Path, Type: file.Type}
}
