package runners

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// grace lets a replica that has been handed a runner write the record that names it.
const grace = 20 * time.Second

// Records say which runners are sandboxes'.
type Records interface {
	LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error)
	SandboxInAnyTeam(ctx context.Context, id string) (*sandbox.Sandbox, error)
}

// Sweep removes every runner but those to keep. It is for a server that is alone, and has none in hand yet.
func (f *Fleet) Sweep(ctx context.Context, keep map[string]bool) error {
	ids, err := f.List(ctx)
	for _, id := range ids {
		if !keep[id] {
			err = errors.Join(err, f.End(id))
		}
	}
	return err
}

// Disown leaves a runner to be removed, unless a sandbox soon turns out to have it.
func (f *Fleet) Disown(id string) {
	f.disowned.LoadOrStore(id, time.Now())
}

// Own takes that back.
func (f *Fleet) Own(id string) { f.disowned.Delete(id) }

// Collect removes the runners that nobody has in hand, until ctx ends: those whose removal failed,
// and in a cluster those of replicas that have gone.
func (f *Fleet) Collect(ctx context.Context, db Records) {
	ticker := time.NewTicker(grace / 2)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if f.Remote != nil && f.Replicas.IsLeader() {
			f.findOrphans(ctx, db)
		}
		var group errgroup.Group
		group.SetLimit(16)
		for key, since := range f.disowned.Range {
			if id, _ := key.(string); time.Since(since.(time.Time)) >= grace { //nolint:errcheck // the map holds nothing else
				group.Go(func() error { return f.collect(ctx, db, id) })
			}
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

// findOrphans leaves a runner that has no record to the replica that launched it, for which it is a spare, a build or a start under way.
func (f *Fleet) findOrphans(ctx context.Context, db Records) {
	placed := f.Remote.Placed()
	live, err := db.LiveSandboxes(ctx)
	owned := map[string]bool{}
	lives := map[string]bool{}
	for _, box := range live {
		owned[box.Runner] = true
	}
	for _, p := range placed {
		if owned[p.ID] || err != nil {
			continue
		} else if _, known := lives[p.Replica]; !known {
			lives[p.Replica], err = f.Replicas.IsMember(ctx, p.Replica)
		}
		if _, unrecorded := db.SandboxInAnyTeam(ctx, p.ID); err == nil && (unrecorded == nil || !lives[p.Replica]) {
			f.Disown(p.ID)
		}
	}
}

func (f *Fleet) collect(ctx context.Context, db Records, id string) error {
	box, err := db.SandboxInAnyTeam(ctx, id)
	if errors.Is(err, database.ErrNotFound) || err == nil && (box.Deleted() || !box.State.Live()) {
		err = f.End(id)
	}
	if err == nil {
		f.disowned.Delete(id)
	}
	return err
}
