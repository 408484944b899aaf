package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// SnapshotRequest describes a snapshot. Every field is optional.
type SnapshotRequest struct {
	Name      string
	FilesOnly bool
	// Replace removes any snapshot that already has the name. Without it, such a snapshot is a conflict.
	Replace bool
}

// Snapshot returns when a new snapshot is durable. The guest is frozen only while its state is copied.
func (s *Service) Snapshot(
	ctx context.Context, target sandboxes.Target, req SnapshotRequest,
) (snap *sandbox.Snapshot, err error) {
	if req.Name != "" {
		if err := sandbox.ValidateName("snapshot", req.Name); err != nil {
			return nil, err
		}
	}
	options := snapshotOptions{
		id:     idempotency.ID(ctx, ids.Snapshot),
		name:   req.Name,
		reason: sandbox.Requested,
		memory: !req.FilesOnly,
	}
	_, err = s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) (err error) {
		snap, err = s.DB.Snapshot(ctx, op.box.Team, options.id)
		if !errors.Is(err, database.ErrNotFound) {
			return err // nil if an earlier try took the snapshot
		}
		if idempotency.AlreadyDone(ctx) {
			return snapshots.NotFoundError(options.id) // it has been deleted since
		}
		// If this read fails, the write still refuses a name that is taken.
		options.replaces, _ = s.DB.Snapshot(ctx, op.box.Team, req.Name)
		if options.replaces != nil && !req.Replace {
			return database.ErrExists
		}
		snap, err = op.snapshotInAnyState(ctx, options)
		return err
	})

	switch {
	case errors.Is(err, database.ErrExists):
		return nil, errdefs.New(errdefs.Conflict, "another snapshot is named %q", req.Name).
			WithHint("choose another name, or remove that snapshot")
	case errors.Is(err, database.ErrLegalHold):
		return nil, snapshots.LegalHoldError("the snapshot of that name")
	case err != nil:
		return nil, err
	}
	if options.replaces != nil {
		s.Snapshots.Prune(ctx, options.replaces.Lineage)
	}
	return snap, nil
}

func (op *operation) snapshotInAnyState(ctx context.Context, options snapshotOptions) (*sandbox.Snapshot, error) {
	switch op.box.State {
	case sandbox.Failed:
		return nil, sandboxes.FailedError(op.box)
	case sandbox.Paused:
		return op.snapshotPaused(ctx, options)
	default:
		return op.snapshot(ctx, options)
	}
}

// Pin keeps a snapshot from being pruned for a while. The zero value pins nothing.
type Pin struct {
	// Owner names what needs the snapshot, and can release it earlier.
	Owner string
	For   time.Duration
}

func (s *Service) pin(ctx context.Context, snap *sandbox.Snapshot, pin Pin) error {
	if pin.Owner == "" || snap == nil {
		return nil
	}
	pins := []database.Pin{{Owner: pin.Owner, Snapshot: snap.ID, Until: time.Now().Add(pin.For)}}
	if err := s.DB.Commit(ctx, database.ChangeSet{Pins: pins}); err != nil {
		return fmt.Errorf("pin snapshot %s: %w", snap.ID, err)
	}
	return nil
}

// CurrentFiles returns a sandbox, and a snapshot of its files as they are now. The snapshot is nil if the sandbox has
// none, and so has just its template's files. A paused sandbox is not woken.
func (s *Service) CurrentFiles(
	ctx context.Context, target sandboxes.Target, pin Pin,
) (box *sandbox.Sandbox, head *sandbox.Snapshot, err error) {
	box, err = s.run(ctx, target, apikey.Read, func(ctx context.Context, op *operation) (err error) {
		if err := op.bringHeadUpToDate(ctx); err != nil {
			return err
		}
		if head, err = op.head(ctx); err != nil {
			return err
		}
		return s.pin(ctx, head, pin)
	})
	return box, head, err
}

// bringHeadUpToDate stores a running sandbox's present files. After a step, that step's snapshot usually has them.
func (op *operation) bringHeadUpToDate(ctx context.Context) error {
	if op.box.State != sandbox.Running {
		return nil
	}
	if len(volumes.Writable(op.box)) == 0 {
		guest, err := op.collectSteps(ctx, collection{findCurrent: true})
		if err != nil || guest.current {
			return err
		}
	}
	_, err := op.snapshot(ctx, snapshotOptions{reason: sandbox.Periodic})
	if errors.Is(err, snapshots.ErrUnchanged) {
		return nil
	}
	return err
}

// JobSnapshot describes an automatic snapshot that a job needs.
type JobSnapshot struct {
	ID     string
	Reason sandbox.Reason
	Memory bool
	Pin    Pin
}

// SnapshotForJob takes a job's snapshot, unless an earlier try has.
func (s *Service) SnapshotForJob(
	ctx context.Context, target sandboxes.Target, req JobSnapshot,
) (snap *sandbox.Snapshot, err error) {
	_, err = s.run(ctx, target, apikey.Exec, func(ctx context.Context, op *operation) (err error) {
		snap, err = s.DB.Snapshot(ctx, op.box.Team, req.ID)
		if errors.Is(err, database.ErrNotFound) {
			snap, err = op.snapshotForJob(ctx, target, req)
		}
		if err != nil {
			return err
		}
		return s.pin(ctx, snap, req.Pin)
	})
	return snap, err
}

func (op *operation) snapshotForJob(
	ctx context.Context, target sandboxes.Target, req JobSnapshot,
) (*sandbox.Snapshot, error) {
	if err := target.CheckJob(op.box); err != nil {
		return nil, err
	}
	if err := op.wakeForCall(ctx); err != nil {
		return nil, err
	}
	return op.snapshot(ctx, snapshotOptions{id: req.ID, reason: req.Reason, memory: req.Memory})
}

// head returns the sandbox's newest snapshot once that is durable, or nil if the sandbox has none.
func (op *operation) head(ctx context.Context) (*sandbox.Snapshot, error) {
	for op.box.Head != "" {
		snap, headErr := op.DB.Snapshot(ctx, op.box.Team, op.box.Head)
		if headErr == nil {
			if !snap.Pending {
				return snap, nil
			}
			_, headErr = op.Snapshots.Finalize(ctx, snap)
		}
		// A pending snapshot that had to be abandoned leaves its sandboxes with its parent as their head.
		latest, err := op.Sandboxes.Load(ctx, op.box.Team, op.box.ID)
		if err != nil {
			return nil, err
		}
		if headErr != nil && latest.Head == op.box.Head {
			return nil, headErr
		}
		op.box.Head = latest.Head
		op.box.Origin = latest.Origin
		op.box.HeadPending = latest.HeadPending
	}
	return nil, nil //nolint:nilnil // the sandbox has only its template
}
