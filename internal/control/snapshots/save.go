package snapshots

import (
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// ErrUnchanged means that a rolling snapshot would be the same as its parent, and so was not stored.
var ErrUnchanged = errors.New("nothing has changed")

// Save stores a snapshot's capture, completes its record and its manifest, and has commit write the record.
// It never waits for a guest, which could then hold up every other's snapshots.
// If it fails with snapshot.ErrBase, a scan with no base will do.
func (s *Service) Save(ctx context.Context, snap *sandbox.Snapshot, m *snapshotpb.Manifest, commit func(*database.PackUsage) error) error {
	return s.save(ctx, snap, m, func([]*snapshotpb.Entry) (io.ReadCloser, error) {
		return runner.OpenLayer(s.capturePath(snap.ID))
	}, commit)
}

// source opens the stream of a tree, given its parent's entries.
type source func(base []*snapshotpb.Entry) (io.ReadCloser, error)

func (s *Service) save(ctx context.Context, snap *sandbox.Snapshot, m *snapshotpb.Manifest, open source, commit func(*database.PackUsage) error) error {
	size, err := diskspace.Used(s.capturePath(snap.ID))
	if err != nil {
		return err
	}
	if s.Chunks.NearlyFull() {
		s.deleteUnusedPacks(ctx)
	}
	err = s.saving.run(ctx, size, func(held *slot) error { return s.saveIn(ctx, held, snap, m, open, commit) })
	if errdefs.Is(err, errdefs.StorageFull) {
		s.deleteUnusedPacks(ctx) // the packs of this save, which would keep the disk at its limit
	}
	return err
}

func (s *Service) saveIn(
	ctx context.Context, held *slot, snap *sandbox.Snapshot, m *snapshotpb.Manifest, open source,
	commit func(*database.PackUsage) error,
) error {
	ctx, release := s.Ring.UntilRevoked(ctx, snap.Team)
	defer release()
	key, err := s.key(ctx, snap.Team, snap.Lineage)
	if err != nil {
		return err
	}
	if err := s.Host.Pin(snap.Image, snap.Runtime); err != nil {
		return chunk.Blame(ctx, err)
	}
	// Collection may take a chunk that no snapshot needed until now. The next try stores it again.
	for range 3 {
		if err = s.saveOnce(ctx, key, snap, m, held.meterSource(open), commit); !errors.Is(err, chunk.ErrGone) {
			break
		}
	}
	if ctx.Err() != nil && err != nil || errdefs.IsOutOfSpace(err) {
		return chunk.Blame(ctx, errors.New(err.Error()))
	}
	return err
}

func (s *Service) saveOnce(ctx context.Context, key *chunk.Key, snap *sandbox.Snapshot, m *snapshotpb.Manifest, open source, commit func(*database.PackUsage) error) error {
	w, err := s.Chunks.NewWriter(ctx, key)
	if err != nil {
		return err
	}
	defer w.Close()
	base, entries, err := s.base(ctx, w.Reader, snap)
	if err != nil {
		return err
	}
	stream, err := open(entries)
	if err != nil {
		return err
	}
	defer stream.Close()
	tree, err := snapshot.Build(w, stream, entries)
	if err != nil {
		return err
	}
	m.Pages = tree.Pages
	snap.Files = tree.Entries
	snap.Size = tree.Size
	snap.Unsettled = tree.Unsettled
	if checkpoint := m.GetCheckpoint(); checkpoint != nil {
		var size int64
		if checkpoint.Parts, size, err = snapshot.StoreParts(w, filepath.Join(s.capturePath(snap.ID), runner.CheckpointDir)); err != nil {
			return err
		}
		snap.Size += size
	} else if snap.Reason == sandbox.Rolling && base.SameFiles(m) && !w.Added() && s.sameVolumes(ctx, snap) {
		return ErrUnchanged
	}
	if snap.Manifest, err = snapshot.Seal(w, m); err != nil {
		return err
	}
	return w.Commit(func(usage *database.PackUsage, added int64) error {
		snap.Added = added
		return commit(usage)
	})
}

func (s *Service) sameVolumes(ctx context.Context, snap *sandbox.Snapshot) bool {
	if len(snap.Volumes) == 0 {
		return true
	}
	parent, err := s.Store.Snapshot(ctx, snap.Team, snap.Parent)
	return err == nil && maps.Equal(parent.Volumes, snap.Volumes)
}

// base reads a snapshot's parent. One that is damaged counts as none, so that it is no obstacle to a good snapshot.
func (s *Service) base(ctx context.Context, chunks *chunk.Reader, snap *sandbox.Snapshot) (base *snapshot.Stored, entries []*snapshotpb.Entry, err error) {
	if snap.Parent == "" {
		return nil, nil, nil
	}
	parent, err := s.Store.Snapshot(ctx, snap.Team, snap.Parent)
	if err == nil {
		base, err = snapshot.Open(ctx, chunks, parent.Manifest)
	}
	if err == nil {
		entries, err = base.Entries(ctx)
	}
	if errdefs.Is(err, errdefs.SnapshotDamaged) {
		return nil, nil, nil
	}
	return base, entries, err
}
