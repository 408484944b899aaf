package runners

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// orphanGracePeriod lets a replica that has been handed a runner write the record that names the runner.
	orphanGracePeriod = 20 * time.Second
	// maxParallelRemovals bounds how many orphans are removed at once.
	maxParallelRemovals = 16
)

// Database says which runners belong to sandboxes.
type Database interface {
	LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error)
	// SandboxInAnyTeam finds a sandbox by its own ID, or by that of its runner.
	SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error)
}

// Sweep removes every runner except those to keep. It is only for a single host's server that has just started.
func (f *Fleet) Sweep(ctx context.Context, keep map[string]bool) error {
	runners, err := f.List(ctx)
	for _, id := range runners {
		if !keep[id] {
			err = errors.Join(err, f.Terminate(id))
		}
	}
	return err
}

// Disown has Collect remove a runner, unless a sandbox soon turns out to have it.
func (f *Fleet) Disown(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.disowned[id]; !known {
		f.disowned[id] = time.Now()
	}
}

// Own undoes Disown.
func (f *Fleet) Own(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.disowned, id)
}

// Collect removes the runners that belong to nobody, until ctx ends: those that were disowned or whose removal failed,
// and in a cluster those of replicas that have gone.
func (f *Fleet) Collect(ctx context.Context, db Database) {
	ticker := time.NewTicker(orphanGracePeriod / 2)
	defer ticker.Stop()
	for ctx.Err() == nil {
		f.placement.disownOrphans(ctx, db)

		var group errgroup.Group
		group.SetLimit(maxParallelRemovals)
		for _, id := range f.dueForRemoval() {
			group.Go(func() error { return f.removeIfUnused(ctx, db, id) })
		}
		if err := group.Wait(); err != nil && ctx.Err() == nil && f.Replicas.HeartbeatFresh() {
			slog.Warn("cannot remove every abandoned runner", "error", err)
		}

		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (f *Fleet) dueForRemoval() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var due []string
	for id, since := range f.disowned {
		if time.Since(since) >= orphanGracePeriod {
			due = append(due, id)
		}
	}
	return due
}

func (f *Fleet) removeIfUnused(ctx context.Context, db Database, id string) error {
	box, err := db.SandboxInAnyTeam(ctx, id)
	if err != nil && !errors.Is(err, database.ErrNotFound) {
		return fmt.Errorf("look for the sandbox of runner %s: %w", id, err)
	}
	inUse := err == nil && box.State.Live() && !box.Deleted()
	if !inUse {
		if err := f.Terminate(id); err != nil {
			return err
		}
	}
	f.Own(id)
	return nil
}
