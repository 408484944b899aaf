package snapshots

import (
	"context"
	"errors"
	"io"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// WriteTree writes a tree as a layer stream, given the entries of its parent snapshot. It may be called more than once.
type WriteTree func(out *layerstream.Writer, base []*snapshotpb.Entry) error

// StoreTree stores an image, a build step or a version of a volume, as a snapshot that users never see. The snapshot
// lasts only while something pins it or refers to it, which the changes that are committed with it must see to.
// If write is nil, the tree is read from the snapshot's capture.
func (s *Service) StoreTree(
	ctx context.Context, snap *sandbox.Snapshot, with database.ChangeSet, write WriteTree,
) error {
	if snap.Parent == "" {
		unlock, err := s.lockFirstSnapshot(ctx, snap.Lineage)
		if err != nil {
			return err
		}
		defer unlock()
	}
	snap.CreatedAt = database.Now()
	snap.RemovedAt = snap.CreatedAt
	commit := func(usage *database.PackUsage) error {
		with.Snapshot = snap
		with.PackUsage = usage
		return s.DB.Commit(ctx, with)
	}
	if write == nil {
		return s.save(ctx, snap, &snapshotpb.Manifest{}, s.captureSource(snap), commit)
	}

	changes := func(ctx context.Context, base *snapshot.Stored) (io.ReadCloser, error) {
		entries, err := base.Entries(ctx)
		if err != nil && !errdefs.Is(err, errdefs.SnapshotDamaged) { // a damaged parent counts as none
			return nil, err
		}
		return layerstream.Pipe(func(out *layerstream.Writer) error { return write(out, entries) }), nil
	}
	err := s.save(ctx, snap, &snapshotpb.Manifest{}, changes, commit)
	if !errors.Is(err, snapshot.ErrUnusableBase) {
		return err
	}
	everything := func(ctx context.Context, _ *snapshot.Stored) (io.ReadCloser, error) { return changes(ctx, nil) }
	return s.save(ctx, snap, &snapshotpb.Manifest{}, everything, commit)
}

// lockFirstSnapshot protects a lineage's key from deleteUnusedKeys, from when the key is made until the lineage's first
// snapshot is recorded.
func (s *Service) lockFirstSnapshot(ctx context.Context, lineage string) (unlock func(), err error) {
	s.firstSnapshot.RLock()
	if !s.Replicas.Clustered() {
		return s.firstSnapshot.RUnlock, nil
	}
	// The leader deletes the keys, and sees only the locks that are in the database.
	unlockInCluster, err := s.Replicas.Lock(ctx, database.FirstSnapshotLock+lineage)
	if err != nil {
		s.firstSnapshot.RUnlock()
		return nil, err
	}
	return func() {
		unlockInCluster()
		s.firstSnapshot.RUnlock()
	}, nil
}

// deleteUnusedKeys deletes the keys of lineages that have no snapshot. It skips this pass while a first snapshot is
// being written.
func (s *Service) deleteUnusedKeys(ctx context.Context) error {
	if !s.firstSnapshot.TryLock() {
		return nil
	}
	defer s.firstSnapshot.Unlock()
	return s.DB.DeleteUnusedLineageKeys(ctx)
}
