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

const pageSize = 1000

// Store is what a sweeper needs of the database.
type Store interface {
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
}

// Sweeper deletes the forks and snapshots that a model made, once their sandbox has gone. Nobody else knows of them.
type Sweeper struct{ deleted chan *audit.Event }

// NewSweeper returns one that takes events before it runs.
func NewSweeper() *Sweeper { return &Sweeper{deleted: make(chan *audit.Event, pageSize)} }

// Observe takes note of deleted sandboxes, and never waits.
func (w *Sweeper) Observe(events []*audit.Event) {
	for _, e := range events {
		if e != nil && e.Type == audit.SandboxDelete {
			select {
			case w.deleted <- e:
			default: // the next round finds it
			}
		}
	}
}

// Run sweeps after each delete. It goes through every team at first and then hourly, for what a crash or a legal hold has left.
func (w *Sweeper) Run(ctx context.Context, s *Service, db Store) {
	for round := time.After(0); ctx.Err() == nil; {
		var err error
		select {
		case e := <-w.deleted:
			err = s.sweep(ctx, e.Team, e.Sandbox)
		case <-round:
			round = time.After(time.Hour)
			if !s.Replicas.IsLeader() {
				round = time.After(time.Minute)
				continue
			}
			err = each(func(page database.Page) ([]*apikey.Team, error) { return db.Teams(ctx, page) },
				func(team *apikey.Team) (time.Time, string, error) {
					return team.CreatedAt, team.ID, s.sweep(ctx, team.ID, "")
				})
		case <-ctx.Done():
		}
		if err != nil && ctx.Err() == nil && !errdefs.Is(err, errdefs.LegalHold) {
			slog.Warn("cannot delete what a model has left", "error", err)
		}
	}
}

// sweep deletes what is left of one sandbox, or if id is empty of any.
func (s *Service) sweep(ctx context.Context, team, id string) error {
	server := &apikey.Key{Team: team, Scopes: []apikey.Scope{apikey.Read, apikey.Manage}}
	gone := func(id string) bool {
		_, err := s.Sandboxes.Get(ctx, server, id)
		return errdefs.Is(err, errdefs.SandboxNotFound)
	}
	var boxes database.SandboxFilter
	if id != "" {
		boxes = forksOf(id)
	}
	forksErr := each(func(page database.Page) ([]*sandbox.Sandbox, error) {
		return s.Sandboxes.List(ctx, server, boxes, page)
	},
		func(box *sandbox.Sandbox) (_ time.Time, _ string, err error) {
			if root := box.Labels[forkLabel]; root != "" && box.Name == "" && gone(root) {
				err = s.Lifecycle.Delete(ctx, server, box.ID)
			}
			return box.CreatedAt, box.ID, err
		})
	taken := database.SnapshotFilter{Sandbox: id, Reason: sandbox.Requested}
	return errors.Join(forksErr, each(func(page database.Page) ([]*sandbox.Snapshot, error) {
		return s.Snapshots.List(ctx, server, taken, page)
	},
		func(snap *sandbox.Snapshot) (_ time.Time, _ string, err error) {
			if storedName.MatchString(snap.Name) && gone(snap.Sandbox) {
				err = s.Snapshots.Delete(ctx, server, snap.ID)
			}
			return snap.CreatedAt, snap.ID, err
		}))
}

// each visits all of a list, whatever fails. visit returns the item's place in it.
func each[T any](list func(database.Page) ([]T, error), visit func(T) (time.Time, string, error)) (failed error) {
	for page := (database.Page{Limit: pageSize}); ; {
		items, listErr := list(page)
		for _, item := range items {
			var err error
			page.AfterTime, page.AfterID, err = visit(item)
			failed = errors.Join(failed, err)
		}
		if len(items) < pageSize {
			return errors.Join(failed, listErr)
		}
	}
}
