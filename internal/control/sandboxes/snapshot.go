package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// SnapshotRequest describes a snapshot. Every field is optional.
type SnapshotRequest struct {
	Name      string
	FilesOnly bool
}

// Snapshot returns when a snapshot is durable. The sandbox stands still only while its state is copied.
func (s *Service) Snapshot(ctx context.Context, t Target, req SnapshotRequest) (*sandbox.Snapshot, error) {
	return s.snapshot(ctx, t, req, false)
}

// SnapshotOver is Snapshot in place of any that has the name.
func (s *Service) SnapshotOver(ctx context.Context, t Target, req SnapshotRequest) (*sandbox.Snapshot, error) {
	return s.snapshot(ctx, t, req, true)
}

func (s *Service) snapshot(ctx context.Context, t Target, req SnapshotRequest, over bool) (snap *sandbox.Snapshot, err error) {
	var replaced *sandbox.Snapshot
	if req.Name != "" {
		if err := sandbox.CheckName("snapshot", req.Name); err != nil {
			return nil, err
		}
	}
	id := idempotency.ID(ctx, ids.Snapshot)
	taken := errdefs.New(errdefs.Conflict, "another snapshot is named %q", req.Name).WithHint("choose another name, or remove that one")
	_, err = s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) (err error) {
		if snap, err = s.Store.Snapshot(ctx, t.Caller.Team, id); !errors.Is(err, database.ErrNotFound) {
			return err // an earlier try took it
		} else if idempotency.AlreadyDone(ctx) {
			return snapshots.ErrNotFound(id)
		} else if replaced, _ = s.Store.Snapshot(ctx, t.Caller.Team, req.Name); replaced != nil && !over {
			return taken
		}
		wanted := taking{id: id, name: req.Name, reason: sandbox.Requested, memory: !req.FilesOnly, replaced: replaced}
		switch st.box.State {
		case sandbox.Failed:
			return errFailed(st.box)
		case sandbox.Paused:
			snap, err = st.takePaused(ctx, wanted)
		default:
			snap, err = st.take(ctx, wanted)
		}
		return err
	})
	switch {
	case errors.Is(err, database.ErrExists):
		return nil, taken
	case errors.Is(err, database.ErrLegalHold):
		return nil, snapshots.ErrHeld("the snapshot of that name")
	case err == nil && replaced != nil:
		s.Snapshots.Thin(ctx, replaced.Lineage)
	}
	return snap, err
}

// Newest returns a sandbox with the snapshot of its files as they are now, which is nil if they are its template's. It wakes none.
func (s *Service) Newest(ctx context.Context, t Target) (box *sandbox.Sandbox, head *sandbox.Snapshot, err error) {
	box, err = s.request(ctx, t, apikey.Read, func(ctx context.Context, st *step) (err error) {
		if st.box.State == sandbox.Running {
			if _, err := st.take(ctx, taking{reason: sandbox.Rolling}); err != nil && !errors.Is(err, snapshots.ErrUnchanged) {
				return err
			}
		}
		head, err = st.head(ctx)
		return err
	})
	return box, head, err
}

// Files returns a sandbox's template, and the snapshot of its files as they are now, if they are any other. holder has that for a while.
func (s *Service) Files(ctx context.Context, t Target, holder string, keep time.Duration) (m *image.Manifest, head *sandbox.Snapshot, err error) {
	box, err := s.request(ctx, t, apikey.Read, func(ctx context.Context, st *step) (err error) {
		if st.box.State == sandbox.Running {
			if _, err := st.take(ctx, taking{reason: sandbox.Rolling}); err != nil && !errors.Is(err, snapshots.ErrUnchanged) {
				return err
			}
		}
		head, err = st.head(ctx)
		if head == nil {
			return err
		}
		return s.Store.Commit(ctx, database.ChangeSet{Pins: []database.Pin{{Owner: holder, Snapshot: head.ID, Until: time.Now().Add(keep)}}})
	})
	if err == nil {
		m, err = s.templateOf(box)
	}
	return m, head, err
}

// head returns the sandbox's newest snapshot, or nil. It is durable by then.
func (st *step) head(ctx context.Context) (*sandbox.Snapshot, error) {
	for st.box.Head != "" {
		snap, err := st.Store.Snapshot(ctx, st.box.Team, st.box.Head)
		if err == nil && !snap.Pending {
			return snap, nil
		} else if err == nil {
			_, err = st.Snapshots.Settle(ctx, snap)
		}
		// One that is abandoned leaves its sandboxes resting on its parent.
		box, findErr := st.find(ctx, st.box.Team, st.box.ID)
		if findErr != nil || err != nil && box.Head == st.box.Head {
			return nil, cmp.Or(findErr, err)
		}
		st.box.Head = box.Head
		st.box.Origin = box.Origin
		st.box.Pending = box.Pending
	}
	return nil, nil //nolint:nilnil // it rests on its template
}

// taking describes a snapshot to take.
type taking struct {
	id, name string
	reason   sandbox.Reason
	memory   bool
	// hold leaves the guest frozen.
	hold     bool
	replaced *sandbox.Snapshot
	// also is a change to the sandbox that is committed with the snapshot.
	also Mutation
}

// draft returns a snapshot's record and manifest, as far as they are known before it is taken.
func (st *step) draft(ctx context.Context, t taking) (*sandbox.Snapshot, *snapshotpb.Manifest, error) {
	if _, err := st.head(ctx); err != nil {
		return nil, nil, err
	}
	if st.box.Locked != nil {
		return nil, nil, st.box.Locked
	}
	snap := snapshots.Draft(st.box, t.reason)
	snap.ID = cmp.Or(t.id, ids.New(ids.Snapshot))
	snap.Name = t.name
	return snap, snapshots.DraftManifest(st.box), nil
}

// take stores a snapshot of a sandbox that has a runner, and makes it the head.
func (st *step) take(ctx context.Context, t taking) (*sandbox.Snapshot, error) {
	snap, m, err := st.draft(ctx, t)
	if err != nil {
		return nil, err
	}
	if err = st.takeFrom(ctx, t, snap, m, snap.Parent); errors.Is(err, snapshot.ErrBase) {
		err = st.takeFrom(ctx, t, snap, m, "")
	}
	return snap, st.explain(ctx, err)
}

func (st *step) takeFrom(ctx context.Context, t taking, snap *sandbox.Snapshot, m *snapshotpb.Manifest, base string) error {
	capture, err := st.Snapshots.NewCapture(ctx, snap.ID)
	if err != nil {
		return err
	}
	defer capture.Close()
	req := &runnerpb.CaptureRequest{Base: base, Memory: t.memory, Hold: t.hold, Brief: !t.memory && !t.hold}
	taken, err := st.captureWithVolumes(ctx, snap, req)
	if err != nil {
		return err
	}
	m.Checkpoint = taken.checkpoint
	snap.Runtime = m.GetCheckpoint().GetRuntime()
	return st.Snapshots.Save(ctx, snap, m, func(usage *database.PackUsage) error {
		w := snapshots.Recording(ctx, snap, t.replaced, usage)
		if taken.frozen != nil {
			w.Events[0].Details["frozen"] = audit.Seconds(taken.frozen.AsDuration())
		}
		return st.write(ctx, w, func(box *sandbox.Sandbox) (*audit.Event, error) {
			box.Head = snap.ID
			box.Pending = false
			box.Unsaved = ""
			if t.also != nil {
				return t.also(box)
			}
			return nil, nil // the snapshot's own event says it all
		})
	})
}

// capture has the runner copy the guest's state into a snapshot's capture. The checkpoint is nil unless memory was asked for.
func (st *step) capture(ctx context.Context, snap *sandbox.Snapshot, req *runnerpb.CaptureRequest) (*snapshotpb.Checkpoint, error) {
	res, err := st.requestCapture(ctx, snap, req)
	if err != nil {
		return nil, err
	}
	return checkpointOf(req, res), nil
}

// requestCapture also sets the snapshot's time, to the capture's instant or a moment before it.
func (st *step) requestCapture(
	ctx context.Context, snap *sandbox.Snapshot, req *runnerpb.CaptureRequest,
) (*runnerpb.CaptureResponse, error) {
	if req.GetMemory() && st.box.GPU != "" {
		return nil, errdefs.New(errdefs.Conflict, "the memory of a sandbox that has a GPU cannot be saved").WithHint("take its files alone with --files-only")
	}
	if !req.GetBrief() { // during a brief freeze, the guest itself makes calls wait
		defer st.freeze(ctx)()
	}
	req.Owner = ownerOf(st.box)
	req.Id = snap.ID
	snap.CreatedAt = database.Now()
	res, err := st.Fleet.Capture(ctx, st.box.Runner, st.box.Resources, req)
	if err != nil {
		return nil, err
	}
	snap.CreatedAt = snap.CreatedAt.Add(res.GetRunning().AsDuration().Truncate(time.Millisecond))
	return res, nil
}

// explain puts a failure down to the sandbox's death, if that came meanwhile.
func (st *step) explain(ctx context.Context, err error) error {
	ordinary := err == nil || errors.Is(err, errUnchanged) || errors.Is(err, snapshots.ErrUnchanged) || errors.Is(err, database.ErrExists) || errors.Is(err, database.ErrLegalHold)
	if ordinary || ctx.Err() != nil || !errdefs.Is(errdefs.From(err), errdefs.Unavailable, errdefs.Internal, errdefs.Conflict) {
		return err
	}
	if latest := st.aftermath(ctx, st.box); latest != nil && latest.State == sandbox.Failed {
		return errFailed(latest)
	} else if latest != nil && latest.Failure != nil {
		return errdefs.New(errdefs.SandboxRestarted, "the sandbox stopped meanwhile (%s), and goes back to its newest snapshot", latest.Failure.Reason).
			WithHint("see what it has lost with `paddock show`")
	}
	return err
}
