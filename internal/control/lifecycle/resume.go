package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/supervisor"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Reasons for waking a sandbox, as the audit log gives them.
const (
	wakeRequested  = "requested"
	wakeCalled     = "called"
	wakeDied       = "died"
	wakeMoved      = "moved"
	wakeRewound    = "rewound"
	wakeNotRewound = "not_rewound"
)

// ResumeRequest describes a resume. Every field is optional.
type ResumeRequest struct {
	// TTL sets the lifetime, counted from now. Zero removes the lifetime.
	TTL       *time.Duration
	FilesOnly bool
	// AtLeast keeps TTL from shortening the lifetime of a sandbox that is already running.
	AtLeast bool
}

// Resume returns a running sandbox. A sandbox that has failed goes back to its newest snapshot.
// If the resume fails, the sandbox is as it was.
func (s *Service) Resume(ctx context.Context, target sandboxes.Target, req ResumeRequest) (*sandbox.Sandbox, error) {
	defer s.expirer.deadlineChanged()
	return s.run(ctx, target, apikey.Manage, func(ctx context.Context, op *operation) error {
		switch {
		case idempotency.AlreadyDone(ctx):
			return nil
		case op.box.State == sandbox.Failed && op.box.Ephemeral:
			return sandboxes.FailedError(op.box)
		case op.box.State != sandbox.Running:
			return op.wake(ctx, wakeOptions{reason: wakeRequested, ttl: req.TTL, filesOnly: req.FilesOnly})
		case req.TTL == nil:
			return nil
		case req.AtLeast && !op.box.Expired(time.Now().Add(*req.TTL)):
			return nil
		}
		return op.setLifetime(ctx, req.TTL)
	})
}

func (op *operation) setLifetime(ctx context.Context, ttl *time.Duration) error {
	return op.write(ctx, database.ChangeSet{}, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := (Change{TTL: ttl}).apply(box); err != nil {
			return nil, err
		}
		return events(ctx, box, audit.SandboxUpdate, audit.Details{"expires_at": timeOrNil(box.ExpiresAt)}), nil
	})
}

// EnsureRunning waits out a start or a pause, wakes a sandbox that is paused, and fails unless the sandbox then runs.
func (s *Service) EnsureRunning(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	box, err := s.supervisors.AwaitStart(ctx, box)
	if err != nil {
		return nil, err
	}
	if box.Deleted() || box.State == sandbox.Failed {
		return nil, sandboxes.EndedError(box)
	}
	if box.State == sandbox.Running {
		return box, nil
	}
	return s.withLock(ctx, box, func(ctx context.Context, op *operation) error { return op.wakeForCall(ctx) })
}

// wakeForCall makes sure that the sandbox is running, as any call to its guest does.
func (op *operation) wakeForCall(ctx context.Context) error {
	if op.box.State == sandbox.Failed {
		return sandboxes.FailedError(op.box)
	}
	if op.box.State != sandbox.Paused {
		return nil
	}
	if op.box.BetweenTerms() && op.box.Renewal.Manual {
		return errdefs.New(errdefs.SandboxPaused, "the sandbox is paused, and is set not to wake by itself").
			WithHint("wake it with `paddock resume`")
	}
	return op.wake(ctx, wakeOptions{reason: wakeCalled})
}

type wakeOptions struct {
	reason    string
	ttl       *time.Duration
	filesOnly bool
	// rewind is set if the sandbox starts from another snapshot than its head.
	rewind *rewindPlan
	// runner is set if the next runner has been prepared already. wake disposes of it after a failure.
	runner *preparedRunner
}

// wake takes an existing sandbox into its next epoch, and returns when it runs.
func (op *operation) wake(ctx context.Context, options wakeOptions) error {
	defer op.expirer.deadlineChanged()
	requestedAt := time.Now()
	from, err := op.wakeSource(ctx, options)
	if err != nil {
		if options.runner != nil {
			op.Fleet.Discard(options.runner.id)
		}
		return err
	}
	err = op.start(ctx, startPlan{
		boxes:       []*sandbox.Sandbox{op.box},
		from:        from,
		requestedAt: requestedAt,
		record: func(ctx context.Context, prepared []*preparedRunner) ([]*sandbox.Sandbox, error) {
			err := op.recordWake(ctx, options, prepared[0])
			return []*sandbox.Sandbox{op.box}, err
		},
	})
	if err != nil {
		return err
	}

	if err := op.stabilize(ctx); err != nil {
		return err
	}
	if op.box.State == sandbox.Running {
		return nil
	}
	if op.box.State == sandbox.Paused && options.reason != wakeDied {
		// The runner died at its claim. The sandbox would restart by itself, so a failure would not be the truth.
		return op.wake(ctx, wakeOptions{reason: wakeDied, filesOnly: options.filesOnly})
	}
	return sandboxes.FailedError(op.box)
}

// wakeSource ends the sandbox's last runner, checks that the sandbox may run, and returns what it starts from.
func (op *operation) wakeSource(ctx context.Context, options wakeOptions) (source, error) {
	if err := op.releaseRunner(); err != nil { // a sandbox never has two runners
		return nil, err
	}
	if err := op.Keys.CheckKey(op.box.Team); err != nil {
		return nil, err
	}
	if !op.box.SavedForRewind { // in a rewind, the sandbox has kept its place within the quotas
		if err := op.DB.CheckQuotas(ctx, op.box, 1); err != nil {
			return nil, err
		}
	}
	if failure := op.box.Failure; failure != nil && failure.Reason != sandbox.Crashed {
		// The last runner was told to stop, and was not seen to die.
		if err := op.Fleet.Fence(ctx, op.box.Runner); err != nil {
			return nil, fmt.Errorf("stop the sandbox's last runner: %w", err)
		}
	}
	if options.runner != nil {
		return options.runner, nil
	}

	snap, err := op.head(ctx)
	if err != nil {
		return nil, err
	}
	if options.rewind != nil {
		past := snapshotSource{Service: op.Service, snapshot: options.rewind.target, filesOnly: options.filesOnly}
		if worthPatching(past, op.box) && memoryFits(snap, op.box) {
			return patchSource{past: past, present: snap}, nil
		}
		return past, nil
	}
	if snap == nil {
		return templateSource{}, op.checkIsolationAvailable(ctx, op.box)
	}
	return snapshotSource{Service: op.Service, snapshot: snap, filesOnly: options.filesOnly}, nil
}

// recordWake writes the record that gives the sandbox its next runner.
func (op *operation) recordWake(ctx context.Context, options wakeOptions, runner *preparedRunner) error {
	changes := database.ChangeSet{MaxLive: op.MaxSandboxes, Rewound: options.rewind != nil}
	if op.box.SavedForRewind {
		changes.MaxLive = 0 // the sandbox has kept its place, and takes no more than it had
	}
	return op.write(ctx, changes, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if err := box.Apply(sandbox.Wake); err != nil {
			return nil, err
		}
		box.BeginTerm(database.Now())
		if err := (Change{TTL: options.ttl}).apply(box); err != nil {
			return nil, err
		}
		dropSpentLifetime(box)

		box.Runner = runner.id
		box.OwnerReplica = op.Replicas.ID
		box.Epoch++
		box.Claimed = false
		box.SavedForRewind = false
		if !runner.memory {
			box.Timeline = box.Epoch
		}

		var events []*audit.Event
		if options.rewind != nil {
			events = append(events, options.rewind.apply(ctx, box, runner.memory))
		}
		box.Head = cmp.Or(runner.head, box.Head)
		return append(events, noteResume(ctx, box, options.reason, runner)), nil
	})
}

// noteResume puts into the record what the sandbox has lost, if anything. It returns the event of the resume.
func noteResume(ctx context.Context, box *sandbox.Sandbox, reason string, runner *preparedRunner) *audit.Event {
	details := audit.Details{"reason": reason, "epoch": box.Epoch, "snapshot": box.Head, "memory": runner.memory}
	recovery := runner.recovery(box)
	if recovery == nil {
		return sandboxes.Event(ctx, box, audit.SandboxResume, details)
	}
	last := box.Recovery
	if reason != wakeRequested && last != nil && time.Since(last.At) < supervisor.CrashLoopWindow {
		recovery.InARow = last.InARow + 1
	}
	box.Recovery = recovery
	box.Failure = nil
	details["reason"] = recovery.Reason
	details["lost"] = recovery.Describe()
	return sandboxes.Event(ctx, box, audit.SandboxRecover, details)
}
