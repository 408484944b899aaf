package sandboxes

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// lastStretch is how long a replica that is stopping goes on with a move whose sandbox has no runner just then.
const lastStretch = 5 * time.Second

// awaitEviction moves a sandbox whose runner has been asked to leave its node. It tries until ctx ends, which the move sees to.
func (s *Service) awaitEviction(ctx context.Context, box *sandbox.Sandbox) {
	// One that has a GPU cannot be saved with its memory, and has its pod's grace period to finish.
	for pause := time.Second / 2; box.GPU == ""; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if !s.Fleet.Remote.Leaving(box.Runner) {
			continue
		}
		_, err := s.exclusively(ctx, box, func(ctx context.Context, st *step) error {
			if st.box.Epoch != box.Epoch || st.box.State != sandbox.Running {
				return nil
			}
			return st.move(ctx)
		})
		if err != nil && s.lifetime.Err() == nil && !errdefs.Is(err, errdefs.SandboxNotFound) {
			slog.Warn("cannot move a sandbox", "sandbox", box.ID, "error", err)
			pause = min(4*pause, longestLook)
		}
	}
}

// move is a pause and a resume, with the next runner made ready while the last could still go on.
// If there is no room for that, the sandbox is left paused, since its node will not wait for ever.
func (st *step) move(ctx context.Context) error {
	defer st.freeze(ctx)()
	if err := st.beginPause(ctx, nil); err != nil {
		return err
	}
	var p *prepared
	snap, err := st.take(ctx, taking{reason: sandbox.ForMove, memory: true, hold: true})
	if err == nil && len(volumes.Writable(st.box)) == 0 { // else the last must let go of them first
		if p, err = st.prepare(ctx, st.box, snap, false); err != nil && ctx.Err() == nil {
			slog.Warn("a sandbox has nowhere to move to yet", "sandbox", st.box.ID, "error", err)
			p = nil
			err = nil
		} else if err != nil {
			p = nil
		}
	}
	if err == nil {
		st.Log.CatchUp(ctx, st.box.Team, st.box.ID)
		err = st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
			box.State = sandbox.Paused
			box.Failure = nil
			box.Timeline = st.box.Timeline
			return event(ctx, box, audit.SandboxPause, audit.Details{"reason": "moved", "snapshot": box.Head}), nil
		})
	}
	if err != nil {
		st.undoPause(ctx)
		if p != nil {
			st.Fleet.Discard(p.runner)
		}
		return err
	}
	// A drain takes the node's replica along with its sandboxes.
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		if st.lifetime.Err() != nil {
			time.Sleep(lastStretch)
		}
		cancel(context.Cause(ctx))
	})()
	return st.wake(lasting, waking{reason: "moved", ready: p})
}
