package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const (
	// undoPauseTimeout bounds the first try to undo a pause that failed. Later tries run in the background.
	undoPauseTimeout = 5 * time.Second
	// thawRetryInterval is how often cancelPause asks a runner that does not answer.
	thawRetryInterval = 100 * time.Millisecond
)

// Pause saves a sandbox with its processes, and returns when it uses nothing but storage.
// If the pause fails, the sandbox runs on.
func (s *Service) Pause(ctx context.Context, target sandboxes.Target) (*sandbox.Sandbox, error) {
	return s.pauseOnRequest(ctx, target, false)
}

// PauseFiles is like Pause, but gives up the sandbox's processes.
func (s *Service) PauseFiles(ctx context.Context, target sandboxes.Target) (*sandbox.Sandbox, error) {
	return s.pauseOnRequest(ctx, target, true)
}

func (s *Service) pauseOnRequest(
	ctx context.Context, target sandboxes.Target, filesOnly bool,
) (*sandbox.Sandbox, error) {
	return s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) error {
		switch {
		case idempotency.AlreadyDone(ctx) || op.box.State == sandbox.Paused:
			return op.releaseRunner() // an earlier pause may have failed to
		case op.box.State == sandbox.Failed:
			return sandboxes.FailedError(op.box)
		case op.box.Ephemeral:
			return errdefs.New(errdefs.Conflict, "the sandbox is ephemeral, so it cannot be paused").
				WithHint("keep its state with `paddock snapshot create`")
		}
		return op.pause(ctx, pauseOptions{reason: "requested", when: always, filesOnly: filesOnly})
	})
}

// pauseIfRunning pauses a sandbox on the server's own behalf, even an ephemeral one.
func (s *Service) pauseIfRunning(ctx context.Context, box *sandbox.Sandbox, reason string) error {
	_, err := s.withLock(ctx, box, func(ctx context.Context, op *operation) error {
		if op.box.State != sandbox.Running {
			return op.releaseRunner()
		}
		return op.pause(ctx, pauseOptions{reason: reason, when: always})
	})
	return err
}

type pauseOptions struct {
	// reason is for the audit log.
	reason    string
	when      condition
	filesOnly bool
}

// pause saves a running sandbox and ends its runner. The guest does nothing from its freeze on, so nothing that it did
// is ever done twice.
func (op *operation) pause(ctx context.Context, options pauseOptions) error {
	defer op.expirer.deadlineChanged()
	thaw := op.freezeCalls(ctx)
	defer thaw()

	if err := op.beginPause(ctx, options.when); err != nil {
		if errors.Is(err, database.ErrCommitUnknown) {
			op.undoPause(ctx)
		}
		return err
	}
	if err := op.saveAsPaused(ctx, options); err != nil {
		op.undoPause(ctx)
		return err
	}
	return op.releaseRunner()
}

func (op *operation) beginPause(ctx context.Context, when condition) error {
	// A crash of the host would end the guest, and with it the need to know that the guest may be frozen.
	err := op.write(ctx, database.ChangeSet{Provisional: true}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if !when(box) {
			return nil, sandboxes.ErrUnchanged
		}
		return nil, box.Apply(sandbox.BeginPause)
	})
	return op.blameDeath(ctx, err)
}

// saveAsPaused commits the snapshot and the state Paused in one write.
func (op *operation) saveAsPaused(ctx context.Context, options pauseOptions) error {
	withMemory := !options.filesOnly && op.box.GPU == ""
	staged, err := op.stageSnapshot(ctx, snapshotOptions{reason: sandbox.ForPause, memory: withMemory, stayFrozen: true})
	if err != nil {
		return err
	}
	defer staged.close()

	op.flushEvents(ctx, op.box)
	return op.commitSnapshot(ctx, staged, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := op.finishPause(box); err != nil {
			return nil, err
		}
		box.GPU = ""
		dropSpentLifetime(box)
		box.EndTerm(database.Now())
		return pauseEvents(ctx, box, options.reason), nil
	})
}

// finishPause marks a record as paused with its whole state stored. If the runner has died since the capture, that has
// cost nothing, so what the supervisor recorded of the death is taken back.
func (op *operation) finishPause(box *sandbox.Sandbox) error {
	if err := box.Apply(sandbox.FinishPause); err != nil {
		return err
	}
	box.Failure = nil
	box.Timeline = op.box.Timeline
	return nil
}

func pauseEvents(ctx context.Context, box *sandbox.Sandbox, reason string) []*audit.Event {
	return events(ctx, box, audit.SandboxPause, audit.Details{"reason": reason, "snapshot": box.Head})
}

// undoPause lets a sandbox run on after a pause that failed. It works even after the operation has been aborted.
func (op *operation) undoPause(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoPauseTimeout)
	defer cancel()
	// The record decides: a commit that reported an error may have been made, and the guest must then stay frozen.
	err := op.stabilize(ctx)
	if err != nil && !errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxFailed) {
		slog.Error("cannot undo a pause that failed", "sandbox", op.box.ID, "error", err)
		op.repairLater(op.box)
	}
}

// cancelPause takes a sandbox from Pausing back to Running. It thaws the guest before it writes the record, because the
// state Pausing is what tells a later server to thaw.
func (op *operation) cancelPause(ctx context.Context) error {
	client := op.Fleet.Client(op.box.Runner)
	defer client.Close()
	for {
		_, thawErr := client.Thaw(ctx, &runnerpb.ThawRequest{Owner: runners.OwnerOf(op.box)})
		markRunning := func(box *sandbox.Sandbox) ([]*audit.Event, error) {
			if box.State != sandbox.Pausing || thawErr != nil {
				return nil, sandboxes.ErrUnchanged
			}
			return nil, box.Apply(sandbox.CancelPause)
		}
		box, err := op.Sandboxes.Mutate(ctx, op.box.Team, op.box.ID, database.ChangeSet{}, markRunning)
		if err != nil && !errors.Is(err, sandboxes.ErrUnchanged) {
			return err
		}
		op.box = box
		if box.State != sandbox.Pausing {
			return nil // it is running, or its supervisor has recorded its death
		}
		if !ctxtime.Sleep(ctx, thawRetryInterval) {
			return context.Cause(ctx)
		}
	}
}
