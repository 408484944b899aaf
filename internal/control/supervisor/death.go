package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const (
	// CrashLoopWindow is how soon after a recovery the next crash must come to count as in a row.
	CrashLoopWindow = 30 * time.Second
	// maxRecoveriesInARow is how often a sandbox in a crash loop is restarted before it is left as failed.
	maxRecoveriesInARow = 5
)

// handleDeath records that the runner of a running sandbox has ended, unless that was intended.
func (s *supervisor) handleDeath(ctx context.Context, failure *sandbox.Failure) {
	if s.runnerWasReleased(ctx) {
		return
	}
	status, _ := s.Fleet.Inspect(ctx, s.box.Runner) // without a status, the time of death is taken to be now
	if status.Gone {
		_ = s.Log.Salvage(ctx, s.box.Runner, nil) // Salvage logs its own failure
	}
	s.recordDeath(ctx, failure, status.AliveUntil)
}

// runnerWasReleased reports whether another replica ended the runner on purpose, and could not dismiss this supervisor.
func (s *supervisor) runnerWasReleased(ctx context.Context) bool {
	var box *sandbox.Sandbox
	err := sandboxes.RetryOutage(ctx, func() (err error) {
		box, err = s.DB.Sandbox(ctx, s.box.Team, s.box.ID)
		return err
	})
	if err != nil {
		return false // the write that records the death finds out
	}
	return box.Deleted() || box.Epoch != s.box.Epoch || !box.State.Live() || box.SavedForRewind
}

// recordDeath writes why the sandbox failed to start or stopped running, and then removes its runner.
// diedAt may lie in a time when no server ran, and is zero if it is unknown.
func (s *supervisor) recordDeath(ctx context.Context, cause error, diedAt time.Time) {
	defer s.Fleet.Discard(s.box.Runner)
	failure := s.failureOf(cause)
	neverRan := s.box.State == sandbox.Starting && s.box.Timeline == 0 && s.box.Head == ""

	for ctx.Err() == nil {
		err := s.write(ctx, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
			box.DiedAt = diedAt
			return sandboxes.RecordFailure(ctx, box, failure, chooseAftermath(box, failure, neverRan))
		})
		if err == nil {
			slog.Warn("a sandbox failed", "sandbox", s.id, "reason", failure.Reason, "message", failure.Message)
			return
		}
		if errdefs.Is(err, errdefs.SandboxNotFound, errdefs.Conflict) {
			return // the sandbox was deleted, or has moved on
		}
		slog.Error("cannot record that a sandbox failed", "sandbox", s.id, "error", err)
		time.Sleep(time.Second)
	}
}

func (s *supervisor) failureOf(cause error) *sandbox.Failure {
	if failure, ok := errors.AsType[*sandbox.Failure](cause); ok {
		return failure
	}
	if s.box.Head != "" { // the runner had been prepared, and then did not accept the claim
		message := "its runner ended while it was starting: " + cause.Error()
		if errdefs.IsOutOfSpace(cause) {
			message = "the host's disk became full while it was starting"
		}
		return &sandbox.Failure{Reason: sandbox.Crashed, Message: message}
	}
	return &sandbox.Failure{Reason: sandbox.StartFailed, Message: cause.Error()}
}

func chooseAftermath(box *sandbox.Sandbox, failure *sandbox.Failure, neverRan bool) sandboxes.Aftermath {
	if neverRan {
		return sandboxes.Discarded // its create fails, and a call that fails must leave nothing behind
	}
	if failure.Reason != sandbox.Crashed || box.Ephemeral || inCrashLoop(box.Recovery) {
		return sandboxes.StaysFailed
	}
	return sandboxes.Recoverable
}

func inCrashLoop(last *sandbox.Recovery) bool {
	return last != nil && last.InARow+1 >= maxRecoveriesInARow && time.Since(last.At) < CrashLoopWindow
}

// restart wakes the sandbox after a crash. If that fails, the next call to the sandbox tries again.
func (s *supervisor) restart() {
	lifetime := s.manager.lifetime
	err := s.manager.lifecycle.Restart(lifetime, &s.box)
	if err != nil && lifetime.Err() == nil && !errdefs.Is(err, errdefs.SandboxNotFound) {
		slog.Warn("cannot restart a sandbox after its crash", "sandbox", s.id, "error", err)
	}
}
