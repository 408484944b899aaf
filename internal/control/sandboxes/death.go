package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A sandbox that has come back maxInARow times, each within calm of the last, is left as failed.
const maxInARow, calm = 5, 30 * time.Second

// fail records why, and frees the runner. A sandbox that never ran is deleted too,
// since its create fails, and a call that fails must leave nothing.
func (k *keeper) fail(ctx context.Context, cause error) {
	defer k.service.Fleet.Discard(k.box.Runner)
	failure, ok := errors.AsType[*sandbox.Failure](cause)
	switch {
	case !ok && k.box.Head != "": // its runner was ready, and then did not take the claim
		failure = &sandbox.Failure{Reason: sandbox.Crashed, Message: "its runner ended while it was starting: " + cause.Error()}
	case !ok:
		failure = &sandbox.Failure{Reason: sandbox.StartFailed, Message: cause.Error()}
	}
	neverRan := k.box.State == sandbox.Starting && k.box.Timeline == 0 && k.box.Head == ""
	for ctx.Err() == nil {
		err := k.step(ctx, sandbox.Failed, func(box *sandbox.Sandbox) *audit.Event {
			box.DiedAt = k.diedAt
			last := box.Recovery
			looping := last != nil && last.InARow+1 >= maxInARow && time.Since(last.At) < calm
			if failure.Reason == sandbox.Crashed && !box.Ephemeral && !neverRan && !looping {
				return markLost(ctx, box, failure)
			}
			return markFailed(ctx, box, failure, neverRan)
		})
		if err == nil {
			slog.Warn("a sandbox failed", "sandbox", k.box.ID, "reason", failure.Reason, "message", failure.Message)
		}
		if err == nil || errdefs.Is(err, errdefs.SandboxNotFound, errdefs.Conflict) {
			return
		}
		slog.Error("cannot record that a sandbox failed", "sandbox", k.box.ID, "error", err)
		time.Sleep(time.Second)
	}
}

// comeBack wakes a sandbox that has died, unless something else has by then. If it cannot, the next call tries again.
func (s *Service) comeBack(dead *sandbox.Sandbox) {
	_, err := s.exclusively(s.lifetime, dead, func(ctx context.Context, st *step) error {
		if st.box.Epoch != dead.Epoch || st.box.State != sandbox.Paused || st.box.Failure == nil {
			return nil
		}
		return st.wake(ctx, waking{reason: "died"})
	})
	if err != nil && s.lifetime.Err() == nil && !errdefs.Is(err, errdefs.SandboxNotFound) {
		slog.Warn("cannot bring a sandbox back", "sandbox", dead.ID, "error", err)
	}
}
