package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// A pending snapshot is recorded while its files are still in their capture, and is stored in the background. Its
// parent may be pending too, so the operation that takes it never waits for any hashing or upload.

// finalizeDelay lets the children of a fork run their first commands before a pending snapshot is hashed and stored.
const finalizeDelay = 200 * time.Millisecond

// draftPending returns the record and the manifest of a snapshot that follows the head, even if the head is pending.
func (op *operation) draftPending(options snapshotOptions) (*sandbox.Snapshot, *snapshotpb.Manifest, error) {
	if op.box.DecryptErr != nil {
		return nil, nil, op.box.DecryptErr
	}
	snap := snapshots.Draft(op.box, options.reason)
	snap.ID = cmp.Or(options.id, ids.New(ids.Snapshot))
	snap.Name = options.name
	return snap, snapshots.DraftManifest(op.box), nil
}

// commitPending makes the files in a capture the sandbox's head, in one write with other changes. The caller must still
// close the capture. It fails with database.ErrParentGone if the snapshot's parent has been abandoned meanwhile.
func (op *operation) commitPending(
	ctx context.Context, capture *snapshots.Capture, snap *sandbox.Snapshot, manifest *snapshotpb.Manifest,
	with database.ChangeSet,
) error {
	if err := capture.MarkPending(ctx, snap, manifest); err != nil {
		return err
	}
	with.Snapshot = snap
	err := op.write(ctx, with, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		box.Head = snap.ID
		box.HeadPending = true
		return nil, nil
	})
	if err == nil || errors.Is(err, database.ErrCommitUnknown) {
		capture.KeepFiles() // if the write was not made after all, a sweep removes them
	}
	if err != nil {
		return err
	}
	service := op.Service
	op.work.Go(func() { service.finalizeLater(snap) })
	return nil
}

// checkpointPending takes an automatic checkpoint. Storing one can take seconds, for which no fork or step should wait.
func (op *operation) checkpointPending(ctx context.Context) error {
	if err := op.collectBeforeCapture(ctx, true); err != nil {
		return err
	}
	snap, manifest, err := op.draftPending(snapshotOptions{reason: sandbox.Periodic})
	if err != nil {
		return err
	}
	snap.Pending = true
	capture, err := op.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return err
	}
	defer capture.Close()

	response, err := op.captureWithVolumes(ctx, snap, &runnerpb.CaptureRequest{Base: snap.Parent, Memory: true})
	if err != nil {
		return op.blameDeath(ctx, err)
	}
	manifest.Checkpoint = checkpointOf(response)
	snap.Runtime = response.GetRuntime()
	return op.blameDeath(ctx, op.commitPending(ctx, capture, snap, manifest, database.ChangeSet{}))
}

// finalizeLater stores a pending snapshot. After a failure, the next collection tries again.
func (s *Service) finalizeLater(snap *sandbox.Snapshot) {
	time.Sleep(finalizeDelay)
	_, err := s.Snapshots.Finalize(s.lifetime, snap)
	if err != nil && s.lifetime.Err() == nil && !errdefs.Is(err, errdefs.SnapshotNotFound) {
		slog.Warn("cannot store a pending snapshot yet", "snapshot", snap.ID, "error", err)
	}
}
