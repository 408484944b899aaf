package snapshots

import (
	"context"
	"errors"
	"io"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// StoreTree stores a tree that is no sandbox's, as a snapshot that users never see. It lasts while something
// holds it, which the rest of w must see to. write may be called again, and is given the parent's entries.
// If it is nil, the tree is that of the snapshot's capture.
func (s *Service) StoreTree(ctx context.Context, snap *sandbox.Snapshot, w database.ChangeSet, write func(*layerstream.Writer, []*snapshotpb.Entry) error) error {
	if snap.Parent == "" {
		s.founding.RLock()
		defer s.founding.RUnlock()
	}
	if snap.Parent == "" && s.Replicas.Clustered() { // it may be another that deletes the keys
		unlock, err := s.Replicas.Lock(ctx, database.FirstSnapshotLock+snap.Lineage)
		if err != nil {
			return err
		}
		defer unlock()
	}
	snap.CreatedAt = database.Now()
	snap.RemovedAt = snap.CreatedAt
	commit := func(usage *database.PackUsage) error {
		w.Snapshot = snap
		w.PackUsage = usage
		return s.DB.Commit(ctx, w)
	}
	if write == nil {
		return s.save(ctx, snap, &snapshotpb.Manifest{}, s.captureSource(snap), commit)
	}
	piped := func(base []*snapshotpb.Entry) (io.ReadCloser, error) {
		return layerstream.Pipe(func(out *layerstream.Writer) error { return write(out, base) }), nil
	}
	err := s.save(ctx, snap, &snapshotpb.Manifest{}, piped, commit)
	if errors.Is(err, snapshot.ErrBase) {
		err = s.save(ctx, snap, &snapshotpb.Manifest{}, func([]*snapshotpb.Entry) (io.ReadCloser, error) { return piped(nil) }, commit)
	}
	return err
}

// deleteUnusedKeys waits for another day if a lineage may have its key and not yet its first snapshot.
func (s *Service) deleteUnusedKeys(ctx context.Context) error {
	if !s.founding.TryLock() {
		return nil
	}
	defer s.founding.Unlock()
	return s.DB.DeleteUnusedLineageKeys(ctx)
}
