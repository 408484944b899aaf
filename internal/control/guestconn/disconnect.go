package guestconn

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// explain turns the error of a call to a guest into one that names the real cause.
func (s *Service) explain(ctx context.Context, box *sandbox.Sandbox, err error) error {
	forgotten := errdefs.Is(err,
		errdefs.CommandNotFound, errdefs.WatchNotFound, errdefs.CellNotFound, errdefs.ContextNotFound)
	if forgotten && box.Recovery != nil {
		return errdefs.From(err).WithHint("it may be from before %s", box.Recovery.Describe())
	}
	if !errdefs.Is(err, errdefs.Unavailable) || ctx.Err() != nil {
		return err
	}
	// A broken connection is seldom the cause itself: the sandbox has died, or has been paused or deleted.
	if cause := s.causeOfDisconnect(ctx, box); cause != nil {
		return cause
	}
	return err
}

// causeOfDisconnect says what became of a sandbox during a call whose connection broke, or returns nil if nothing did.
// It does not wake a paused sandbox, or every attached client would undo every pause.
func (s *Service) causeOfDisconnect(ctx context.Context, box *sandbox.Sandbox) error {
	latest := s.supervisors.AwaitDeathNotice(ctx, box)
	if latest != nil && latest.SavedForRewind { // a rewind is under way, and its outcome decides
		if err := s.lifecycle.Repair(ctx, latest); err != nil {
			return err
		}
		latest = s.supervisors.AwaitDeathNotice(ctx, box)
	}
	switch {
	case latest == nil:
		return nil
	case latest.Deleted() || latest.State == sandbox.Failed:
		return sandboxes.EndedError(latest)
	case latest.Epoch == box.Epoch && latest.State.Live():
		return nil
	case latest.Failure != nil && latest.Failure.Reason == sandbox.Crashed:
		// The sandbox restarts by itself, and only then does its record say what was lost.
		var err error
		if latest, err = s.lifecycle.EnsureRunning(ctx, latest); err != nil {
			return err
		}
	}

	if latest.Failure != nil || sandboxes.WentBackSince(latest, box.Epoch) {
		return sandboxes.RestartedError(latest, box.Epoch)
	}
	if head, err := s.db.Snapshot(ctx, latest.Team, latest.Head); err == nil && head.Reason == sandbox.ForMove {
		return errdefs.New(errdefs.Unavailable, "the sandbox has moved to another node while the call was under way").
			WithHint("try again; its commands go on")
	}
	return errdefs.New(errdefs.SandboxPaused, "the sandbox was paused while the call was under way").
		WithHint("the next call wakes it, and its commands go on")
}
