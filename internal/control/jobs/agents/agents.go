// Package agents runs coding agents' turns. The harness is a command in the sandbox, and the ACP client is a record here, which
// reads that command's output and writes its input by offset. So a turn outlives its client, the server and a pause, and no message is sent twice.
package agents

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/jobs"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/acp"
	"github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Kind is that of a turn's job.
const Kind = "turn"

// Store is what the service needs of the database.
type Store interface {
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Service holds the use cases of turns.
type Service struct {
	Book      jobs.Book[Progress, paddock.TurnEvent]
	Store     Store
	Catalogue *catalog.Catalogue
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Guests    *guestconn.Service
	Planner   *network.Planner
	History   *history.Service
	Log       *auditlog.Service
}

type (
	// Turn is the record of one.
	Turn = jobs.Job[Progress]
	step = jobs.Step[Progress, paddock.TurnEvent]
)

// Progress is part of a stored format: add, but never rename.
type Progress struct {
	Agent       sandbox.Agent `json:"agent"`
	Permissions string        `json:"permissions"`
	Timeout     time.Duration `json:"timeout"`
	// ProviderTools says whether the sandbox's rules let the provider reach the web when the turn began.
	ProviderTools bool `json:"provider_tools,omitempty"`
	// Prompt is only the start.
	Prompt string `json:"prompt"`
	// Epoch is the sandbox's when it was asked for. It is lost if the sandbox goes back in time after that.
	Epoch int64 `json:"epoch"`

	// These are set when it leaves the queue. Used is what the sandbox had used by then, and at the end what the turn has.
	StartedAt time.Time        `json:"started_at,omitzero"`
	Cwd       string           `json:"cwd,omitempty"`
	Home      string           `json:"home,omitempty"`
	Previous  string           `json:"previous,omitempty"`
	Before    string           `json:"before,omitempty"`
	Used      metering.Amounts `json:"used"`

	// Command is the harness, which is yet to be started if Launch is set. Read is how much of its stdout the client has had.
	Command string     `json:"command,omitempty"`
	Launch  bool       `json:"launch,omitempty"`
	Read    int64      `json:"read"`
	Client  acp.Client `json:"client"`
	// Weight is how much the agent has said.
	Weight int64 `json:"weight"`
	// Stop is the state in which it is to end, and StopAt when the agent was asked to.
	Stop   string    `json:"stop,omitempty"`
	StopAt time.Time `json:"stop_at,omitzero"`

	// These are set at the end.
	State      string                `json:"state,omitempty"`
	Error      string                `json:"error,omitempty"`
	Files      []paddock.ChangedFile `json:"files,omitempty"`
	MoreFiles  bool                  `json:"more_files,omitempty"`
	Checkpoint string                `json:"checkpoint,omitempty"`
	Unsaved    string                `json:"unsaved,omitempty"`
}

// Current returns the state, whether or not the turn has ended.
func (p *Progress) Current() string {
	switch {
	case p.State != "":
		return p.State
	case p.StartedAt.IsZero():
		return paddock.TurnQueued
	case len(p.Client.Asked) > 0:
		return paddock.TurnWaiting
	}
	return paddock.TurnRunning
}

// Resume goes on with the turns that an earlier server left.
func (s *Service) Resume() error {
	s.Guests.OnResume(s.stopStrays)
	return s.Book.Resume(s.work)
}

// Harnesses lists the catalogue.
func (s *Service) Harnesses(caller *apikey.Key) ([]*catalog.Harness, error) {
	return s.Catalogue.All(), caller.Require(apikey.Read)
}

func errNotFound(ref string) error {
	return errdefs.New(errdefs.TurnNotFound, "there is no turn %.80q", ref).WithHint("list them with `paddock agent ls`")
}

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, id string) (*Turn, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	turn, err := s.Book.Get(ctx, caller.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errNotFound(id)
	}
	return turn, err
}

// Get returns a turn by its ID.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, id string) (*Turn, error) {
	return s.get(ctx, caller, apikey.Read, id)
}

// Find returns a turn of a sandbox or else of its kin, by its ID, its caller's ID for it, its number or "last". session may be empty.
func (s *Service) Find(ctx context.Context, t sandboxes.Target, session, ref string) (*Turn, error) {
	box, err := s.Sandboxes.Get(ctx, t.Caller, t.Ref)
	if err != nil {
		return nil, err
	} else if ids.Is(ids.Turn, ref) {
		return s.Get(ctx, t.Caller, ref)
	}
	filters := []database.JobFilter{{Session: session, Name: ref}}
	if number, _ := strconv.ParseInt(ref, 10, 64); number > 0 {
		filters = append(filters, database.JobFilter{Session: cmp.Or(session, defaultSession), Number: number}, database.JobFilter{Session: session, Number: number})
	} else if ref == "last" {
		filters = append(filters, database.JobFilter{Session: session})
	}
	for _, f := range filters {
		if turn, err := s.newest(ctx, box, f); turn != nil || err != nil {
			return turn, err
		}
	}
	return nil, errNotFound(ref)
}

// newest prefers a sandbox's own turn to one of its kin from before it was made. It is nil if there is neither.
func (s *Service) newest(ctx context.Context, box *sandbox.Sandbox, f database.JobFilter) (*Turn, error) {
	f.Team = box.Team
	f.Sandbox = box.ID
	if turn, err := s.Book.Newest(ctx, f); turn != nil || err != nil || box.Parent == "" {
		return turn, err
	}
	f.Sandbox = ""
	f.Lineage = box.Lineage
	f.NewestFirst = true
	kin, err := s.Book.List(ctx, f, database.Page{AfterTime: box.CreatedAt, Limit: 1})
	if err != nil || len(kin) == 0 {
		return nil, err
	}
	return kin[0], nil
}

// List returns turns, oldest first. The filter's sandbox is a name, or an ID that may be a deleted one's.
func (s *Service) List(ctx context.Context, caller *apikey.Key, f database.JobFilter, page database.Page) ([]*Turn, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	f.Team = caller.Team
	if f.Sandbox != "" && !ids.Valid(f.Sandbox) {
		box, err := s.Sandboxes.Get(ctx, caller, f.Sandbox)
		if err != nil {
			return nil, err
		}
		f.Sandbox = box.ID
	}
	return s.Book.List(ctx, f, page)
}

// Point returns the snapshot that a fork or a rewind is to start from: the one that is given, or else the checkpoint of a turn, if that is.
func (s *Service) Point(ctx context.Context, t sandboxes.Target, snapshot, session, ref string) (string, error) {
	if ids.Is(ids.Turn, snapshot) && ref == "" {
		snapshot, ref = "", snapshot
	}
	switch {
	case ref == "" && session == "":
		return snapshot, nil
	case snapshot != "":
		return "", errdefs.New(errdefs.Invalid, "there is both a snapshot and a turn").WithHint("give one of them")
	}
	turn, err := s.Find(ctx, t, session, cmp.Or(ref, "last"))
	switch {
	case err != nil:
		return "", err
	case turn.Progress.Checkpoint == "":
		return "", errdefs.New(errdefs.Conflict, "the turn %s is %s, and has no checkpoint", turn.ID, turn.Progress.Current()).
			WithHint("%s", cmp.Or(turn.Progress.Unsaved, "choose an earlier turn; one gets its checkpoint at its end, unless it is lost or its sandbox is ephemeral"))
	}
	return turn.Progress.Checkpoint, nil
}
