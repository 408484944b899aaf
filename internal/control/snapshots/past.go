package snapshots

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// At returns the snapshot that comes closest to a sandbox's state at a time, among the snapshots that are kept.
func (s *Service) At(ctx context.Context, box *sandbox.Sandbox, at time.Time) (*sandbox.Snapshot, error) {
	snap, err := s.DB.SnapshotAt(ctx, box.ID, at)
	if errors.Is(err, database.ErrNotFound) {
		snap = nil
	} else if err != nil {
		return nil, fmt.Errorf("find the last snapshot: %w", err)
	}
	rewind, err := s.DB.RewindAt(ctx, box.ID, at)
	if errors.Is(err, database.ErrNotFound) {
		rewind = nil
	} else if err != nil {
		return nil, fmt.Errorf("find the last rewind: %w", err)
	}
	switch {
	case rewind != nil && (snap == nil || !rewind.At.Before(snap.CreatedAt)):
		return s.FindFor(ctx, box, rewind.Target)
	case snap != nil:
		return snap, nil
	case at.Before(box.CreatedAt):
		return nil, noneAsOldError(box, at)
	case box.Origin != "":
		return s.FindFor(ctx, box, box.Origin)
	}
	retention, err := s.retention(ctx, box.Team)
	if err != nil {
		return nil, err
	}
	// Beyond the retention, snapshots of that time may have been purged. A clone was never the bare template.
	if time.Since(at) > retention || box.Git.URL != "" {
		return nil, noneAsOldError(box, at)
	}
	return s.OfTemplate(ctx, box)
}

func noneAsOldError(box *sandbox.Sandbox, at time.Time) error {
	return errdefs.New(errdefs.SnapshotNotFound,
		"the sandbox has no snapshot as old as %s", at.UTC().Format(time.RFC3339)).
		WithHint("list its snapshots with `paddock snapshot ls %s`", box.ID)
}

// FindFor is Find for a sandbox, which can go back to its own start even if that snapshot has been removed.
func (s *Service) FindFor(ctx context.Context, box *sandbox.Sandbox, ref string) (*sandbox.Snapshot, error) {
	if ref != box.Origin {
		return s.Find(ctx, box.Team, ref)
	}
	return s.FindWithRemoved(ctx, box.Team, ref)
}

// retention is how long a team's automatic snapshots are kept.
func (s *Service) retention(ctx context.Context, teamID string) (time.Duration, error) {
	team, err := s.DB.Team(ctx, teamID)
	if err != nil {
		return 0, fmt.Errorf("read the team's retention: %w", err)
	}
	return s.Schedule.RetentionFor(team.Retention), nil
}

// expired picks the snapshots of a lineage that are no longer kept, and forgets the rewinds that no longer matter.
func (s *Service) expired(
	ctx context.Context, lineage []*sandbox.Snapshot, teamRetention time.Duration,
) ([]*sandbox.Snapshot, error) {
	pasts, err := s.DB.Pasts(ctx, lineage[0].Lineage)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	retention := s.Schedule.RetentionFor(teamRetention)
	var stale []*sandbox.RewindRecord
	for _, past := range pasts {
		stale = append(stale, past.StaleRewinds(lineage, now.Add(-retention))...)
	}
	if err := s.DB.DeleteRewinds(ctx, stale); err != nil {
		return nil, fmt.Errorf("delete old rewinds: %w", err)
	}
	return s.Schedule.Expired(lineage, pasts, now, retention), nil
}
