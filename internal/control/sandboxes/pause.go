package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Pause returns when the sandbox holds nothing but storage. If it fails, the sandbox runs on.
func (s *Service) Pause(ctx context.Context, t Target) (*sandbox.Sandbox, error) {
	return s.pauseFor(ctx, t, false)
}

// PauseFiles is Pause with its processes given up.
func (s *Service) PauseFiles(ctx context.Context, t Target) (*sandbox.Sandbox, error) {
	return s.pauseFor(ctx, t, true)
}

func (s *Service) pauseFor(ctx context.Context, t Target, filesOnly bool) (*sandbox.Sandbox, error) {
	return s.request(ctx, t, apikey.Manage, func(ctx context.Context, st *step) error {
		switch {
		case idempotency.AlreadyDone(ctx) || st.box.State == sandbox.Paused:
			return st.release()
		case st.box.State == sandbox.Failed:
			return errFailed(st.box)
		case st.box.Ephemeral:
			return errdefs.New(errdefs.Conflict, "the sandbox is ephemeral, so it does not pause").WithHint("keep its state with `paddock snapshot create`")
		}
		return st.pause(ctx, pausing{reason: "requested", filesOnly: filesOnly})
	})
}

// pausing describes a pause.
type pausing struct {
	reason string
	// due, if set, is asked on the version that is written, and can call it off.
	due       func(*sandbox.Sandbox) bool
	filesOnly bool
}

// pause takes a running sandbox to Paused.
func (st *step) pause(ctx context.Context, p pausing) error {
	defer st.deadlineChanged()
	return st.stop(ctx, p.due, taking{reason: sandbox.ForPause, memory: !p.filesOnly && st.box.GPU == "", also: func(box *sandbox.Sandbox) (*audit.Event, error) {
		if box.OnExpire == sandbox.ExpirePause && box.Expired(database.Now()) {
			box.ExpiresAt = time.Time{} // spent, or it would end again as soon as it woke
		}
		box.EndTerm(database.Now())
		return event(ctx, box, audit.SandboxPause, audit.Details{"reason": p.reason, "snapshot": box.Head}), nil
	}})
}

// stop saves a running sandbox and ends its runner. From the freeze on it does nothing more, so nothing that it did is ever done twice.
func (st *step) stop(ctx context.Context, due func(*sandbox.Sandbox) bool, t taking) error {
	defer st.freeze(ctx)()
	if err := st.beginPause(ctx, due); err != nil {
		if errors.Is(err, database.ErrCommitUnknown) {
			st.undoPause(ctx)
		}
		return err
	}
	also := t.also
	t.hold, t.also = true, func(box *sandbox.Sandbox) (*audit.Event, error) {
		st.Log.CatchUp(ctx, box.Team, box.ID) // so that what it did comes before its pause
		// If the runner has died since the capture, that has cost nothing.
		box.State = sandbox.Paused
		box.Failure = nil
		box.Timeline = st.box.Timeline
		box.GPU = ""
		return also(box)
	}
	if _, err := st.take(ctx, t); err != nil {
		st.undoPause(ctx)
		return err
	}
	return st.release()
}

func (st *step) beginPause(ctx context.Context, due func(*sandbox.Sandbox) bool) error {
	return st.explain(ctx, st.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) (*audit.Event, error) {
		if due != nil && !due(box) {
			return nil, errUnchanged
		}
		return nil, become(box, sandbox.Pausing)
	}))
}

// undoPause works even after an abort. If it fails, it is repeated in the background.
func (st *step) undoPause(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	// A commit that has failed may have been made all the same, and the guest must then stay frozen.
	if err := st.steady(ctx); err != nil && !errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxFailed) {
		slog.Error("cannot undo a pause that failed", "sandbox", st.box.ID, "error", err)
		st.repairLater(st.box)
	}
}

// release ends the keeper and the runner of a sandbox whose record says that it needs them no more.
func (st *step) release() error {
	if st.box.State.Live() && !st.box.Saved {
		return nil
	}
	return st.letGo(st.box)
}

func (s *Service) letGo(box *sandbox.Sandbox) error {
	limited, cancel := context.WithTimeout(s.lifetime, dismissTimeout)
	defer cancel()
	_, _ = s.peers.dismiss.On(limited, box.OwnerReplica, dismissal{box.ID, box.Epoch})
	if err := s.Fleet.End(box.Runner); err != nil {
		// The record has been written, so the caller must not take this for a call that changed nothing.
		return errdefs.New(errdefs.Unavailable, "the sandbox's last runner has not been removed yet: %v", err).
			WithHint("try again; the server keeps trying too")
	}
	if box.Deleted() {
		s.Volumes.Detach(s.lifetime, box)
	}
	return nil
}

// unpause lets a sandbox that is pausing run on. It thaws first, since Pausing is what tells a later server to.
func (st *step) unpause(ctx context.Context) error {
	client := st.Fleet.Client(st.box.Runner)
	defer client.Close()
	for {
		_, thawErr := client.Thaw(ctx, &runnerpb.ThawRequest{Owner: ownerOf(st.box)})
		box, err := st.update(ctx, st.box.Team, st.box.ID, func(box *sandbox.Sandbox) (*audit.Event, error) {
			if box.State != sandbox.Pausing || thawErr != nil {
				return nil, errUnchanged
			}
			return nil, become(box, sandbox.Running)
		})
		if err != nil && !errors.Is(err, errUnchanged) {
			return err
		} else if st.box = box; box.State != sandbox.Pausing {
			return nil // or it has died, as its keeper has recorded
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// halt stops a sandbox at once and unsaved. It goes back to its newest snapshot when it next starts.
func (s *Service) halt(ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure) error {
	err := s.end(ctx, box, errdefs.New(errdefs.SandboxPaused, "the sandbox was stopped: %s", failure.Message), func(box *sandbox.Sandbox) (*audit.Event, error) {
		switch {
		case !box.State.Live():
			return nil, errUnchanged
		case box.Ephemeral:
			return markFailed(ctx, box, failure, true), nil
		}
		return markLost(ctx, box, failure), nil
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	return err
}
