package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

// operationTimeout is the deadline of a snapshot, pause, resume, fork or rewind. Each may have to move a whole disk.
const operationTimeout = 2 * time.Hour

// operation is work on one sandbox that holds the sandbox's lock. It goes on even if its caller stops waiting.
type operation struct {
	*Service

	// box is the record as the operation last read or wrote it.
	box *sandbox.Sandbox
}

// operationFunc is the body of an operation. It begins with a sandbox that is running, paused or failed.
type operationFunc func(context.Context, *operation) error

// run is withLock for a caller, who must have the scope.
func (s *Service) run(
	ctx context.Context, target sandboxes.Target, scope apikey.Scope, body operationFunc,
) (*sandbox.Sandbox, error) {
	box, err := s.Sandboxes.Authorize(ctx, target, scope)
	if err != nil {
		return nil, err
	}
	release := s.supervisors.Activity.KeepAlive(ctx, box)
	defer release()
	return s.withLock(ctx, box, body)
}

// withLock runs an operation, and returns the record as the operation left it.
func (s *Service) withLock(ctx context.Context, box *sandbox.Sandbox, body operationFunc) (*sandbox.Sandbox, error) {
	// The caller can give up only while it waits for the lock.
	opCtx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	unlock, err := s.locks.lock(ctx, box.ID, abort)
	if err != nil {
		return nil, err
	}
	defer unlock()

	if !s.work.Begin() {
		return nil, stoppingError()
	}
	defer s.work.End()
	stopWatching := context.AfterFunc(s.lifetime, func() { abort(stoppingError()) })
	defer stopWatching()
	deadline := time.AfterFunc(operationTimeout, func() {
		abort(errdefs.New(errdefs.Timeout, "the operation did not finish within %v", operationTimeout))
	})
	defer deadline.Stop()

	op := &operation{Service: s, box: box}
	err = op.stabilize(opCtx)
	if err == nil {
		err = body(opCtx, op)
	}
	if err != nil && opCtx.Err() != nil {
		return op.box, context.Cause(opCtx)
	}
	return op.box, err
}

func stoppingError() error {
	return errdefs.New(errdefs.Unavailable, "the server is stopping").WithHint("try again")
}

// stabilize reads the record again, waits for a start that is under way, and undoes a pause or a rewind that was
// interrupted. Afterwards the sandbox is running, paused or failed.
func (op *operation) stabilize(ctx context.Context) error {
	box, err := op.Sandboxes.LoadWithDeleted(ctx, op.box.Team, op.box.ID)
	if err != nil {
		return err
	}
	if box, err = op.supervisors.AwaitStart(ctx, box); err != nil {
		return err
	}
	if box.Deleted() {
		return sandboxes.EndedError(box)
	}
	op.box = box
	if box.SavedForRewind {
		return op.abandonRewind(ctx)
	}
	if box.State == sandbox.Pausing {
		return op.cancelPause(ctx)
	}
	return nil
}

// write commits a mutation together with other changes, provided that the sandbox is still in the operation's epoch.
func (op *operation) write(ctx context.Context, with database.ChangeSet, mutation sandboxes.Mutation) error {
	guarded := func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if box.Epoch != op.box.Epoch {
			return nil, box.ConflictError()
		}
		return mutation(box)
	}
	box, err := op.Sandboxes.Mutate(ctx, op.box.Team, op.box.ID, with, guarded)
	if err != nil {
		return err
	}
	op.box = box
	return nil
}

// freezeCalls makes new calls to the guest wait until thaw is called.
func (op *operation) freezeCalls(ctx context.Context) (thaw func()) {
	return op.supervisors.Activity.Freeze(ctx, op.box)
}

// releaseRunner ends the supervisor and the runner, if the record says that the sandbox no longer needs them.
func (op *operation) releaseRunner() error {
	if op.box.State.Live() && !op.box.SavedForRewind {
		return nil
	}
	return op.removeRunner(op.box)
}

// removeRunner ends a sandbox's supervisor and runner. The record must already do without them.
func (s *Service) removeRunner(box *sandbox.Sandbox) error {
	s.supervisors.Dismiss(box)
	if err := s.Fleet.Terminate(box.Runner); err != nil {
		// The record has been written, so the caller must not take this for a call that changed nothing.
		return errdefs.New(errdefs.Unavailable, "the sandbox's last runner has not been removed yet: %v", err).
			WithHint("try again; the server keeps trying too")
	}
	if box.Deleted() {
		s.Volumes.Detach(s.lifetime, box)
	}
	return nil
}

// blameDeath replaces an obscure error with the sandbox's death, if the sandbox died during the operation.
func (op *operation) blameDeath(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || !mayComeOfDeath(err) {
		return err
	}
	latest := op.supervisors.AwaitDeathNotice(ctx, op.box)
	switch {
	case latest == nil:
		return err
	case latest.State == sandbox.Failed:
		return sandboxes.FailedError(latest)
	case latest.Failure != nil:
		return errdefs.New(errdefs.SandboxRestarted,
			"the sandbox stopped meanwhile (%s), and goes back to its newest snapshot", latest.Failure.Reason).
			WithHint("see what it has lost with `paddock show`")
	}
	return err
}

func mayComeOfDeath(err error) bool {
	expected := []error{sandboxes.ErrUnchanged, snapshots.ErrUnchanged, database.ErrExists, database.ErrLegalHold}
	if isAny(err, expected...) {
		return false
	}
	return errdefs.Is(errdefs.From(err), errdefs.Unavailable, errdefs.Internal, errdefs.Conflict)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// Repair finishes or undoes a pause or a rewind that was interrupted, or waits for one that is under way.
func (s *Service) Repair(ctx context.Context, box *sandbox.Sandbox) error {
	// Every operation begins by stabilizing its sandbox.
	_, err := s.withLock(ctx, box, func(context.Context, *operation) error { return nil })
	return err
}

// repairLater repeats Repair in the background until it succeeds. The sandbox may have no supervisor that would.
func (s *Service) repairLater(box *sandbox.Sandbox) {
	s.work.Go(func() {
		for {
			err := s.Repair(s.lifetime, box)
			if err == nil || errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxFailed) {
				return
			}
			if !ctxtime.Sleep(s.lifetime, time.Second) {
				return
			}
		}
	})
}
