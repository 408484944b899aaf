package tools

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// pageSize is how many records one query lists.
	pageSize = 1000
	// maxPendingDeletes is how many deleted sandboxes may wait to be swept.
	maxPendingDeletes = 1000

	fullSweepInterval = time.Hour
	// leaderPollInterval is how often a replica checks whether it has become the leader, which does the full sweeps.
	leaderPollInterval = time.Minute
)

// Database is what a Sweeper needs of the database.
type Database interface {
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
}

// Sweeper deletes a model's forks and snapshots once their sandbox has been deleted. No person knows that they exist,
// so nobody else would delete them.
type Sweeper struct {
	deleted chan *audit.Event
}

// NewSweeper returns a sweeper, which can observe events before it runs.
func NewSweeper() *Sweeper { return &Sweeper{deleted: make(chan *audit.Event, maxPendingDeletes)} }

// Observe must be given every committed audit event. It never blocks.
func (w *Sweeper) Observe(events []*audit.Event) {
	for _, event := range events {
		if event == nil || event.Type != audit.SandboxDelete {
			continue
		}
		select {
		case w.deleted <- event:
		default: // the next full sweep finds what this sandbox left
		}
	}
}

// Run sweeps after each deletion of a sandbox, until ctx ends. At the start and then hourly, it also sweeps every team,
// for anything that a crash or a legal hold has left behind.
func (w *Sweeper) Run(ctx context.Context, s *Service, db Database) {
	fullSweep := time.NewTimer(0)
	defer fullSweep.Stop()

	for ctx.Err() == nil {
		var err error
		select {
		case event := <-w.deleted:
			err = s.sweep(ctx, event.Team, event.Sandbox)
		case <-fullSweep.C:
			if !s.Replicas.IsLeader() {
				fullSweep.Reset(leaderPollInterval)
				continue
			}
			fullSweep.Reset(fullSweepInterval)
			err = s.sweepAllTeams(ctx, db)
		case <-ctx.Done():
		}
		if err != nil && ctx.Err() == nil && !errdefs.Is(err, errdefs.LegalHold) {
			slog.Warn("cannot delete the forks and snapshots that a model left behind", "error", err)
		}
	}
}

func (s *Service) sweepAllTeams(ctx context.Context, db Database) error {
	list := func(page database.Page) ([]*apikey.Team, error) { return db.Teams(ctx, page) }
	position := func(team *apikey.Team) (time.Time, string) { return team.CreatedAt, team.ID }
	return visitAll(list, position, func(team *apikey.Team) error { return s.sweep(ctx, team.ID, "") })
}

// sweep deletes what a deleted sandbox has left. With an empty ID, it does so for all of the team's deleted sandboxes.
func (s *Service) sweep(ctx context.Context, team, sandboxID string) error {
	server := &apikey.Key{Team: team, Scopes: []apikey.Scope{apikey.Read, apikey.Manage}}
	return errors.Join(s.sweepForks(ctx, server, sandboxID), s.sweepSnapshots(ctx, server, sandboxID))
}

func (s *Service) sweepForks(ctx context.Context, server *apikey.Key, sandboxID string) error {
	var filter database.SandboxFilter
	if sandboxID != "" {
		filter.Labels = forkLabels(sandboxID)
	}
	list := func(page database.Page) ([]*sandbox.Sandbox, error) {
		return s.Sandboxes.List(ctx, server, filter, page)
	}
	position := func(box *sandbox.Sandbox) (time.Time, string) { return box.CreatedAt, box.ID }

	return visitAll(list, position, func(box *sandbox.Sandbox) error {
		// A person keeps a fork by naming it.
		mainID := box.Labels[forkLabel]
		if mainID == "" || box.Name != "" || !s.isDeleted(ctx, server, mainID) {
			return nil
		}
		return s.Lifecycle.Delete(ctx, server, box.ID)
	})
}

func (s *Service) sweepSnapshots(ctx context.Context, server *apikey.Key, sandboxID string) error {
	filter := database.SnapshotFilter{Sandbox: sandboxID, Reason: sandbox.Requested}
	list := func(page database.Page) ([]*sandbox.Snapshot, error) {
		return s.Snapshots.List(ctx, server, filter, page)
	}
	position := func(snap *sandbox.Snapshot) (time.Time, string) { return snap.CreatedAt, snap.ID }

	return visitAll(list, position, func(snap *sandbox.Snapshot) error {
		if !storedNamePattern.MatchString(snap.Name) || !s.isDeleted(ctx, server, snap.Sandbox) {
			return nil
		}
		return s.Snapshots.Delete(ctx, server, snap.ID)
	})
}

func (s *Service) isDeleted(ctx context.Context, server *apikey.Key, sandboxID string) bool {
	_, err := s.Sandboxes.Get(ctx, server, sandboxID)
	return errdefs.Is(err, errdefs.SandboxNotFound)
}

// visitAll calls visit for every item of a paged list, even after a visit has failed, and joins the errors. position
// returns an item's place in the list.
func visitAll[T any](
	list func(database.Page) ([]T, error), position func(T) (time.Time, string), visit func(T) error,
) error {
	var failures error
	page := database.Page{Limit: pageSize}
	for {
		items, err := list(page)
		for _, item := range items {
			page.AfterTime, page.AfterID = position(item)
			failures = errors.Join(failures, visit(item))
		}
		if len(items) < pageSize {
			return errors.Join(failures, err)
		}
	}
}
