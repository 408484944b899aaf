package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/control/supervisor"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// automatic has the operations that supervisors set off, and that no caller waits for.
type automatic struct{ *Service }

var _ supervisor.Lifecycle = automatic{}

// ifStillRunning runs an operation, unless the sandbox has stopped or has left the epoch of box.
func (a automatic) ifStillRunning(ctx context.Context, box *sandbox.Sandbox, body operationFunc) error {
	_, err := a.withLock(ctx, box, func(ctx context.Context, op *operation) error {
		if op.box.Epoch != box.Epoch || op.box.State != sandbox.Running {
			return nil
		}
		return body(ctx, op)
	})
	return err
}

func (a automatic) AutoSnapshot(
	ctx context.Context, box *sandbox.Sandbox, withMemory bool,
) (supervisor.SnapshotOutcome, error) {
	// If the store is failing, a snapshot that is stored at once reports that, whereas pending ones would pile up.
	storeWorks := a.awaitStoredHead(ctx, box)
	outcome := supervisor.SnapshotSkipped
	err := a.ifStillRunning(diskspace.Automatic(ctx), box, func(ctx context.Context, op *operation) (err error) {
		if withMemory && storeWorks && op.box.SnapshotError == "" {
			err = op.checkpointPending(ctx)
		} else {
			_, err = op.snapshot(ctx, snapshotOptions{reason: sandbox.Periodic, memory: withMemory})
		}
		switch {
		case err == nil:
			outcome = supervisor.SnapshotStored
		case errors.Is(err, snapshots.ErrUnchanged):
			outcome = supervisor.SnapshotUnchanged
			err = nil
		default:
			outcome = supervisor.SnapshotFailed
		}
		return op.recordUnsaved(ctx, err)
	})
	return outcome, err
}

// cutsPerLock is how many cuts the background collects before it lets other operations have the sandbox's lock.
const cutsPerLock = 16

func (a automatic) CollectSteps(ctx context.Context, box *sandbox.Sandbox) error {
	ctx = diskspace.Automatic(ctx)
	for more := true; more; {
		more = false
		a.awaitStoredHead(ctx, box)
		err := a.ifStillRunning(ctx, box, func(ctx context.Context, op *operation) error {
			before := op.box.Head
			guest, err := op.collectSteps(ctx, collection{limit: cutsPerLock})
			if err != nil {
				return op.recordUnsaved(ctx, err)
			}
			more = guest.left > 0 && op.box.Head != before
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitStoredHead waits, without the sandbox's lock, until a pending head has been stored, and reports whether it has
// been. Otherwise the next cut would be pending too, and a busy sandbox's head would never be durable.
func (a automatic) awaitStoredHead(ctx context.Context, box *sandbox.Sandbox) (stored bool) {
	latest, err := a.Sandboxes.Load(ctx, box.Team, box.ID)
	if err != nil || !latest.HeadPending {
		return err == nil
	}
	head, err := a.DB.Snapshot(ctx, box.Team, latest.Head)
	if err == nil {
		_, err = a.Snapshots.Finalize(ctx, head)
	}
	return err == nil
}

func (a automatic) PauseIdle(ctx context.Context, box *sandbox.Sandbox, stillIdle func(*sandbox.Sandbox) bool) error {
	return a.ifStillRunning(diskspace.Automatic(ctx), box, func(ctx context.Context, op *operation) error {
		return op.recordUnsaved(ctx, op.pauseIdle(ctx, stillIdle))
	})
}

// pauseIdle freezes calls before it checks stillIdle. So a call either calls the pause off, or waits and then wakes
// the sandbox.
func (op *operation) pauseIdle(ctx context.Context, stillIdle condition) error {
	thaw := op.freezeCalls(ctx)
	defer thaw()
	hasJob, err := op.DB.HasActiveJob(ctx, op.box.ID)
	if err != nil {
		return fmt.Errorf("ask whether a turn or a GPU lease is under way: %w", err)
	}
	if hasJob {
		return sandboxes.ErrUnchanged
	}
	if op.box.Ephemeral {
		return op.delete(ctx, "idle", stillIdle)
	}
	return op.pause(ctx, pauseOptions{reason: "idle", when: stillIdle})
}

// recordUnsaved takes the result of an automatic snapshot or pause, which no caller sees, and shows it in the record.
// It writes at the first of a series of failures, and at the next success.
func (op *operation) recordUnsaved(ctx context.Context, failure error) error {
	if errors.Is(failure, sandboxes.ErrUnchanged) || ctx.Err() != nil {
		return nil //nolint:nilerr // the action was called off, and did not fail
	}
	alreadyShown := (failure == nil) == (op.box.SnapshotError == "")
	died := errdefs.Is(failure, errdefs.SandboxRestarted, errdefs.SandboxFailed)
	if alreadyShown || died || op.box.Deleted() {
		return failure
	}
	writeErr := op.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if failure == nil {
			box.SnapshotError = ""
			return nil, nil
		}
		box.SnapshotError = audit.Truncate(errdefs.From(failure).Error())
		event := sandboxes.Event(ctx, box, audit.SnapshotFail, audit.Details{"error": box.SnapshotError})
		event.Outcome = audit.Failed
		return []*audit.Event{event}, nil
	})
	return errors.Join(failure, writeErr)
}

func (a automatic) Restart(ctx context.Context, dead *sandbox.Sandbox) error {
	_, err := a.withLock(ctx, dead, func(ctx context.Context, op *operation) error {
		if op.box.Epoch != dead.Epoch || op.box.State != sandbox.Paused || op.box.Failure == nil {
			return nil // a call has woken the sandbox already
		}
		return op.wake(ctx, wakeOptions{reason: wakeDied})
	})
	return err
}

func (a automatic) RepairLater(box *sandbox.Sandbox) { a.repairLater(box) }

// SnapshotOrigin takes no lock. Every operation waits out a start before it acts, and may hold the lock meanwhile.
func (a automatic) SnapshotOrigin(
	ctx context.Context, box *sandbox.Sandbox, with sandboxes.Mutation,
) (*sandbox.Sandbox, error) {
	op := &operation{Service: a.Service, box: box}
	staged, err := op.stageSnapshot(ctx, snapshotOptions{reason: sandbox.ForStart})
	if err != nil {
		return nil, err
	}
	defer staged.close()
	err = op.commitSnapshot(ctx, staged, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		box.Origin = box.Head
		return with(box)
	})
	return op.box, err
}

func (a automatic) Move(ctx context.Context, box *sandbox.Sandbox) error {
	return a.ifStillRunning(ctx, box, func(ctx context.Context, op *operation) error { return op.move(ctx) })
}
