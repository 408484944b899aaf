package sandboxes

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// inherit gives a new record what it takes from a snapshot: its template, size and variables. It gets no rule and no secret.
func (s *Service) inherit(ctx context.Context, box *sandbox.Sandbox, req Request) (*sandbox.Snapshot, error) {
	snap, err := s.Snapshots.Find(ctx, box.Team, req.From)
	switch {
	case err != nil:
		return nil, err
	case req.Git != "" || req.Ref != "" || req.Template != "" && req.Template != snap.Template:
		return nil, errdefs.New(errdefs.Invalid, "a snapshot has its own template and files").WithHint("leave out the template and the repository")
	}
	box.Template, box.Image, box.Resources = snap.Template, snap.Image, req.Resources.Or(snap.Resources)
	box.History = sandbox.History{Lineage: snap.Lineage, Parent: snap.Sandbox, Origin: snap.ID, Head: snap.ID}
	return snap, s.Snapshots.Read(ctx, []*sandbox.Snapshot{snap}, func(_ context.Context, stored []*snapshot.Stored) error {
		box.Manifest = stored[0].GetTemplate()
		box.Env = map[string]string{}
		maps.Copy(box.Env, stored[0].GetEnv())
		maps.Copy(box.Env, req.Env)
		return nil
	})
}

// admitFrom records a sandbox only once its runner has all of the snapshot.
func (s *Service) admitFrom(ctx context.Context, box *sandbox.Sandbox, snap *sandbox.Snapshot, req Request) error {
	if !s.beginWork() {
		return errStopping()
	}
	defer s.working.Done()
	began := time.Now()
	if err := s.roomFor(1); err != nil {
		return err
	}
	p, err := s.prepare(ctx, box, snap, req.FilesOnly)
	if err != nil {
		return err
	}
	box.Runner, box.CreatedAt, box.Recovery = p.runner, database.Now(), p.recovery(box)
	box.SetLifetime(box.CreatedAt, req.TTL)
	if err = s.insert(ctx, database.ChangeSet{Insert: []*sandbox.Sandbox{box}, MaxLive: s.MaxSandboxes, Events: []*audit.Event{creation(ctx, box)}}, began); err != nil {
		s.discard(err, p.runner)
	}
	if errors.Is(err, database.ErrNotFound) {
		return snapshots.ErrNotFound(snap.ID)
	}
	return err
}
