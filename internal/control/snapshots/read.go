package snapshots

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// Read gives fn some snapshots of one lineage. Their context ends if the team's key is revoked. Any snapshot but the
// last may be nil, and is then nil for fn too. Pending snapshots are stored first, and replaced in snaps.
func (s *Service) Read(
	ctx context.Context, snaps []*sandbox.Snapshot, fn func(context.Context, []*snapshot.Stored) error,
) error {
	last := snaps[len(snaps)-1]
	ctx, release := s.Ring.UntilRevoked(ctx, last.Team)
	defer release()
	for i, snap := range snaps {
		finalized, err := s.Finalize(ctx, snap)
		if err != nil {
			return err
		}
		snaps[i] = finalized
	}

	key, err := s.lineageKey(ctx, last.Team, last.Lineage)
	if err != nil {
		return err
	}
	chunks, err := s.Chunks.NewReader(ctx, key)
	if err != nil {
		return err
	}
	opened := make([]*snapshot.Stored, len(snaps))
	for i, snap := range snaps {
		if snap == nil {
			continue
		}
		if opened[i], err = snapshot.Open(ctx, chunks, snap.Manifest); err != nil {
			return err
		}
	}
	return fn(ctx, opened)
}

// ReadOne is Read for a single snapshot.
func (s *Service) ReadOne(
	ctx context.Context, snap *sandbox.Snapshot, fn func(context.Context, *snapshot.Stored) error,
) error {
	return s.Read(ctx, []*sandbox.Snapshot{snap}, func(ctx context.Context, stored []*snapshot.Stored) error {
		return fn(ctx, stored[0])
	})
}

// lineageKey returns the key that encrypts the chunks of a lineage.
func (s *Service) lineageKey(ctx context.Context, team, lineage string) (*chunk.Key, error) {
	id, secret, err := s.Ring.LineageKey(ctx, team, lineage)
	if err != nil {
		return nil, err
	}
	return chunk.NewKey(id, team, secret)
}
