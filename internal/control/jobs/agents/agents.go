// Package agents runs the turns of coding agents. A turn is one prompt and everything that the agent does about it, and
// a session is a series of turns in one conversation. The package runs in the server.
//
// The agent's program, called the harness, is an ordinary command in the sandbox that speaks ACP on its standard
// streams. The ACP client is part of the turn's stored progress, along with its offsets in those streams. So a turn
// outlives its caller, a restart of the server and a pause of the sandbox, and no message is ever delivered twice.
//
// A turn is a job with these stages:
//
//	prompt.go        validate the request, and queue the turn behind its session's earlier turns
//	begin.go         reuse the session's idle harness, or decide to start a new one
//	conversation.go  exchange messages with the harness until it has answered the prompt
//	finish.go        save a checkpoint, list the changed files, and end the turn
package agents

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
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
)

// lastTurn is the reference to a session's newest turn.
const lastTurn = "last"

// Database is what the service needs of the database, besides its jobs.
type Database interface {
	Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error)
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	RemoveSnapshot(ctx context.Context, snap *sandbox.Snapshot, events ...*audit.Event) error
	SandboxUsage(ctx context.Context, sandbox string) (metering.Amounts, error)
}

// Service starts, runs, finds and cancels turns.
type Service struct {
	Jobs      *Store
	DB        Database
	Catalog   *catalog.Catalog
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Guests    *guestconn.Service
	Planner   *network.Planner
	History   *history.Service
	Log       *auditlog.Service
}

// Resume continues the turns that an earlier server left unfinished. It must be called once, when the server starts.
func (s *Service) Resume() error {
	s.Guests.OnResume(s.killOrphanedHarnesses)
	return s.Jobs.Resume(s.work)
}

// Harnesses lists the catalog.
func (s *Service) Harnesses(caller *apikey.Key) ([]*catalog.Harness, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	return s.Catalog.All(), nil
}

// Get returns a turn by its ID.
func (s *Service) Get(ctx context.Context, caller *apikey.Key, id string) (*Turn, error) {
	return s.get(ctx, caller, apikey.Read, id)
}

func (s *Service) get(ctx context.Context, caller *apikey.Key, scope apikey.Scope, id string) (*Turn, error) {
	if err := caller.Require(scope); err != nil {
		return nil, err
	}
	turn, err := s.Jobs.Get(ctx, caller.Team, id)
	if errors.Is(err, database.ErrNotFound) {
		return nil, notFoundError(id)
	}
	return turn, err
}

func notFoundError(ref string) error {
	return errdefs.New(errdefs.TurnNotFound, "there is no turn %.80q", ref).
		WithHint("list the turns with `paddock agent ls`")
}

// Find returns a turn of a sandbox, or a turn that the sandbox inherited from its lineage. ref is the turn's ID, the
// name that its caller gave it, its number, or "last". An empty session means any session.
func (s *Service) Find(ctx context.Context, target sandboxes.Target, session, ref string) (*Turn, error) {
	box, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}
	if ids.Is(ids.Turn, ref) {
		return s.Get(ctx, target.Caller, ref)
	}

	for _, filter := range filtersFor(session, ref) {
		turn, err := s.newestTurn(ctx, box, filter)
		if turn != nil || err != nil {
			return turn, err
		}
	}
	return nil, notFoundError(ref)
}

// filtersFor returns the possible meanings of a reference to a turn, most specific first.
func filtersFor(session, ref string) []database.JobFilter {
	byName := database.JobFilter{Session: session, Name: ref}
	if ref == lastTurn {
		return []database.JobFilter{byName, {Session: session}}
	}
	number, _ := strconv.ParseInt(ref, 10, 64) // 0 if ref is not a number
	if number <= 0 {
		return []database.JobFilter{byName}
	}
	return []database.JobFilter{
		byName,
		{Session: cmp.Or(session, defaultSession), Number: number},
		{Session: session, Number: number},
	}
}

// newestTurn returns a sandbox's newest turn that matches a filter. If the sandbox has none, it looks among the turns
// that the lineage had before the sandbox was created. It returns nil if there is no match.
func (s *Service) newestTurn(ctx context.Context, box *sandbox.Sandbox, filter database.JobFilter) (*Turn, error) {
	filter.Team = box.Team
	filter.Sandbox = box.ID
	turn, err := s.Jobs.Newest(ctx, filter)
	if turn != nil || err != nil || box.Parent == "" {
		return turn, err
	}

	filter.Sandbox = ""
	filter.Lineage = box.Lineage
	filter.NewestFirst = true
	// The list runs backwards in time, so the page after CreatedAt has the older turns.
	inherited, err := s.Jobs.List(ctx, filter, database.Page{AfterTime: box.CreatedAt, Limit: 1})
	if err != nil || len(inherited) == 0 {
		return nil, err
	}
	return inherited[0], nil
}

// List returns the team's turns that match a filter. The filter's sandbox is a name, or the ID of a sandbox that may
// have been deleted.
func (s *Service) List(
	ctx context.Context, caller *apikey.Key, filter database.JobFilter, page database.Page,
) ([]*Turn, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	filter.Team = caller.Team
	if filter.Sandbox != "" && !ids.Valid(filter.Sandbox) {
		box, err := s.Sandboxes.Get(ctx, caller, filter.Sandbox)
		if err != nil {
			return nil, err
		}
		filter.Sandbox = box.ID
	}
	return s.Jobs.List(ctx, filter, page)
}

// ResolveSnapshot returns the snapshot that a fork or a rewind should start from. If the request names a turn or a
// session, that is the turn's checkpoint. Otherwise it is the snapshot that the request names, which may be empty.
func (s *Service) ResolveSnapshot(
	ctx context.Context, target sandboxes.Target, snapshot, session, turnRef string,
) (string, error) {
	// A turn's ID is accepted wherever a snapshot is.
	if turnRef == "" && ids.Is(ids.Turn, snapshot) {
		turnRef = snapshot
		snapshot = ""
	}
	if turnRef == "" && session == "" {
		return snapshot, nil
	}
	if snapshot != "" {
		return "", errdefs.New(errdefs.Invalid, "the request names both a snapshot and a turn").
			WithHint("give only one of them")
	}

	turn, err := s.Find(ctx, target, session, cmp.Or(turnRef, lastTurn))
	if err != nil {
		return "", err
	}
	progress := &turn.Progress
	if progress.Checkpoint == "" {
		const hint = "choose an earlier turn; a turn gets its checkpoint when it ends, " +
			"unless the turn is lost or its sandbox is ephemeral"
		state := progress.CurrentState()
		return "", errdefs.New(errdefs.Conflict, "the turn %s is %s, and has no checkpoint", turn.ID, state).
			WithHint("%s", cmp.Or(progress.Unsaved, hint))
	}
	return progress.Checkpoint, nil
}
