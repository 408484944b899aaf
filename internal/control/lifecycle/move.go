package lifecycle

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// moveGracePeriod is how long a replica that is stopping goes on with a move whose sandbox has no runner just then.
const moveGracePeriod = 5 * time.Second

// move takes a sandbox off a node that is being drained. It is a pause and a resume, with the next runner prepared
// while the last could still go on. If no node has room, the sandbox is left paused, since a drain does not wait for
// ever.
func (op *operation) move(ctx context.Context) error {
	thaw := op.freezeCalls(ctx)
	defer thaw()
	if err := op.beginPause(ctx, always); err != nil {
		return err
	}
	next, err := op.saveForMove(ctx)
	if err != nil {
		op.undoPause(ctx)
		if next != nil {
			op.Fleet.Discard(next.id)
		}
		return err
	}

	// A drain stops the node's replica along with its sandboxes, so the resume gets a little longer than the replica.
	resuming, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	stopWatching := context.AfterFunc(ctx, func() {
		if op.lifetime.Err() != nil {
			time.Sleep(moveGracePeriod)
		}
		cancel(context.Cause(ctx))
	})
	defer stopWatching()
	return op.wake(resuming, wakeOptions{reason: wakeMoved, runner: next})
}

// saveForMove stores the sandbox and marks it as paused. Even after an error, it returns the next runner if it has
// prepared one.
func (op *operation) saveForMove(ctx context.Context) (next *preparedRunner, err error) {
	snap, err := op.snapshot(ctx, snapshotOptions{reason: sandbox.ForMove, memory: true, stayFrozen: true})
	if err != nil {
		return nil, err
	}
	if len(volumes.Writable(op.box)) == 0 { // only one runner at a time can write to a volume
		next, err = snapshotSource{Service: op.Service, snapshot: snap}.restore(ctx, op.box)
		if err != nil && ctx.Err() != nil {
			return nil, err
		}
		if err != nil {
			slog.Warn("a sandbox has nowhere to move to yet", "sandbox", op.box.ID, "error", err)
		}
	}

	op.flushEvents(ctx, op.box)
	err = op.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := op.finishPause(box); err != nil {
			return nil, err
		}
		return pauseEvents(ctx, box, wakeMoved), nil
	})
	return next, err
}
