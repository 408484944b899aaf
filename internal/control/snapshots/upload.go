package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// ErrUnchanged means that a periodic snapshot would be the same as its parent, and so was not stored.
var ErrUnchanged = errors.New("nothing has changed")

// maxUploads bounds the uploads of one snapshot. Collection may take a chunk that no snapshot needed until now, and
// the next upload then stores that chunk again.
const maxUploads = 3

// source opens the stream of a tree, given its parent snapshot, which may be nil.
type source func(ctx context.Context, base *snapshot.Stored) (io.ReadCloser, error)

// Upload is a snapshot whose data is durable in the chunk store, but which has no record yet. It must be closed.
// Unless it has been committed by then, its data is collected later.
type Upload struct {
	service  *Service
	snap     *sandbox.Snapshot
	manifest *snapshotpb.Manifest
	open     source

	uploads int
	// writer keeps the uploaded chunks from being collected. It is nil once the upload is closed.
	writer *chunk.Writer
	// untilRevoked ends if the team's key is revoked, and release frees it.
	untilRevoked context.Context //nolint:containedctx // it spans the upload and the commit
	release      func()
}

// Upload stores the capture of a snapshot, and completes the snapshot's record and manifest. It never waits for a
// guest, which could then delay the snapshots of every other guest.
// If it fails with snapshot.ErrUnusableBase, a capture that has no base will work.
func (s *Service) Upload(ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest) (*Upload, error) {
	return s.upload(ctx, snap, manifest, s.captureSource(snap))
}

func (s *Service) captureSource(snap *sandbox.Snapshot) source {
	return func(context.Context, *snapshot.Stored) (io.ReadCloser, error) {
		return runner.OpenLayer(s.capturePath(snap.ID))
	}
}

// save uploads a snapshot, and has commit write its record.
func (s *Service) save(
	ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest, open source,
	commit func(*database.PackUsage) error,
) error {
	upload, err := s.upload(ctx, snap, manifest, open)
	if err != nil {
		return err
	}
	defer upload.Close()
	return upload.Commit(ctx, commit)
}

func (s *Service) upload(
	ctx context.Context, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest, open source,
) (*Upload, error) {
	if s.Chunks.NearlyFull() {
		s.deleteUnusedPacks(ctx)
	}
	u := &Upload{service: s, snap: snap, manifest: manifest, open: open}
	u.untilRevoked, u.release = s.Ring.UntilRevoked(ctx, snap.Team)
	if err := u.run(); err != nil {
		err = u.fail(ctx, err)
		u.Close()
		return nil, err
	}
	return u, nil
}

// Commit has commit write the snapshot's record, together with the packs that the snapshot uses.
// commit is called again if collection moves one of the packs meanwhile.
func (u *Upload) Commit(ctx context.Context, commit func(*database.PackUsage) error) error {
	for {
		err := u.writer.Record(func(usage *database.PackUsage, added int64) error {
			u.snap.Added = added
			return commit(usage)
		})
		if err == nil {
			u.service.mergeSmallPacks(u.writer)
			return nil
		}
		if !errors.Is(err, chunk.ErrGone) || u.uploads >= maxUploads {
			return u.fail(ctx, err)
		}
		if err := u.run(); err != nil {
			return u.fail(ctx, err)
		}
	}
}

// mergeSmallPacks starts a compaction if a burst of snapshots has left too many packs to wait for the next collection.
func (s *Service) mergeSmallPacks(w *chunk.Writer) {
	keyID, fragmented := w.Fragmented()
	if !fragmented {
		return
	}
	go func() {
		if err := s.Chunks.MergeSmallPacks(s.lifetime, keyID); err != nil && s.lifetime.Err() == nil {
			slog.Warn("cannot merge small packs", "key", keyID, "error", err)
		}
	}()
}

// Close ends the upload.
func (u *Upload) Close() {
	u.closeWriter()
	u.release()
}

func (u *Upload) closeWriter() {
	if u.writer != nil {
		u.writer.Close()
		u.writer = nil
	}
}

// fail gives up the uploaded chunks, and returns an error that names the real cause.
func (u *Upload) fail(ctx context.Context, err error) error {
	u.closeWriter()
	if u.untilRevoked.Err() != nil || errdefs.IsOutOfSpace(err) {
		// Only the text is kept, so that Blame does not stop at an error that merely followed from the cause.
		err = chunk.WrapStorageError(u.untilRevoked, errors.New(err.Error()))
	}
	if errdefs.Is(err, errdefs.StorageFull) {
		u.service.deleteUnusedPacks(ctx) // the packs of this upload would keep the disk at its limit
	}
	return err
}

// run uploads the snapshot's data, once there is room in the lane for its size.
func (u *Upload) run() error {
	s := u.service
	ctx := u.untilRevoked
	size, err := s.uploadSize(u.snap)
	if err != nil {
		return fmt.Errorf("measure the capture: %w", err)
	}
	return s.lanes.run(ctx, size, func(held *slot) error {
		key, err := s.lineageKey(ctx, u.snap.Team, u.snap.Lineage)
		if err != nil {
			return err
		}
		if err := s.Host.Pin(u.snap.Image, u.snap.Runtime); err != nil {
			return chunk.WrapStorageError(ctx, err)
		}
		for {
			err := u.write(ctx, key, held.meterSource(u.open))
			if !held.outgrown {
				u.uploads++
			}
			if !errors.Is(err, chunk.ErrGone) || u.uploads >= maxUploads {
				return err
			}
		}
	})
}

// write is one try to put the snapshot's files, checkpoint and manifest into the chunk store.
func (u *Upload) write(ctx context.Context, key *chunk.Key, open source) (err error) {
	s := u.service
	snap := u.snap
	u.closeWriter()
	if u.writer, err = s.Chunks.NewWriter(ctx, key); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			u.closeWriter() // frees its memory before the upload waits for another lane
		}
	}()
	u.writer.Identify(snap.ID, snap.Parent)

	base, err := s.openParent(ctx, u.writer.Reader, snap)
	if err != nil {
		return err
	}
	stream, err := open(ctx, base)
	if err != nil {
		return err
	}
	defer stream.Close()
	tree, err := snapshot.Build(ctx, u.writer, stream, base)
	if err != nil {
		return err
	}
	u.manifest.Pages = tree.Pages
	snap.Files = tree.Entries
	snap.Size = tree.Size
	snap.Unstable = tree.Unsettled

	if checkpoint := u.manifest.GetCheckpoint(); checkpoint != nil {
		if err := s.storeCheckpoint(ctx, u.writer, snap, checkpoint); err != nil {
			return err
		}
	} else if snap.NeedlessIfUnchanged() && snap.CapturedBy == "" { // a snapshot that was pending has a record already
		if base.SameFiles(u.manifest) && !u.writer.HasNewChunks() && s.sameVolumes(ctx, snap) {
			return ErrUnchanged
		}
	}
	if snap.Manifest, err = snapshot.WriteManifest(u.writer, u.manifest); err != nil {
		return err
	}
	return u.writer.Flush()
}

// sameVolumes reports whether a snapshot has the same versions of its volumes as its parent.
func (s *Service) sameVolumes(ctx context.Context, snap *sandbox.Snapshot) bool {
	if len(snap.Volumes) == 0 {
		return true
	}
	parent, err := s.DB.Snapshot(ctx, snap.Team, snap.Parent)
	return err == nil && maps.Equal(parent.Volumes, snap.Volumes)
}

// openParent opens a snapshot's parent, if it has one. A damaged parent counts as none, so that it is no obstacle to a
// good snapshot.
func (s *Service) openParent(
	ctx context.Context, chunks *chunk.Reader, snap *sandbox.Snapshot,
) (parent *snapshot.Stored, err error) {
	if snap.Parent == "" {
		return nil, nil //nolint:nilnil // a nil snapshot has no files
	}
	record, err := s.DB.Snapshot(ctx, snap.Team, snap.Parent)
	if err != nil {
		return nil, fmt.Errorf("read the parent snapshot's record: %w", err)
	}
	parent, err = snapshot.Open(ctx, chunks, record.Manifest)
	if errdefs.Is(err, errdefs.SnapshotDamaged) {
		return nil, nil //nolint:nilnil // a nil snapshot has no files
	}
	return parent, err
}
