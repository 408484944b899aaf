package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// This file looks up the steps that led to a sandbox's present state. Each lookup first collects what a running guest
// still has queued, and none wakes a paused sandbox.

// Steps returns a sandbox and up to limit of its steps, newest first. If olderThan is the ID of a step, the list begins
// after that step.
func (s *Service) Steps(
	ctx context.Context, target sandboxes.Target, olderThan string, limit int,
) (box *sandbox.Sandbox, steps []*sandbox.Step, err error) {
	box, err = s.run(ctx, target, apikey.Read, func(ctx context.Context, op *operation) error {
		if _, err := op.collectSteps(ctx, collection{}); err != nil {
			return err
		}
		return s.Snapshots.WalkBack(ctx, op.box, func(snap *sandbox.Snapshot) bool {
			for _, step := range snap.StepsNewestFirst() {
				if step.ID == olderThan {
					olderThan = ""
				} else if olderThan == "" && !snap.Removed() && len(steps) < limit {
					steps = append(steps, step)
				}
			}
			return len(steps) < limit
		})
	})
	return box, steps, err
}

// catchUpTimeout is how long a list of snapshots waits for a busy sandbox's latest steps.
const catchUpTimeout = 2 * time.Second

// CatchUpOnSteps has a running sandbox's queued steps stored now, so that a list of its snapshots includes them. It
// does not keep the sandbox awake. It reports no error, since the list is still of use without those snapshots.
func (s *Service) CatchUpOnSteps(ctx context.Context, target sandboxes.Target) {
	box, err := s.Sandboxes.Authorize(ctx, target, apikey.Read)
	if err != nil || box.State != sandbox.Running || box.StepsSince.IsZero() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	// The timeout ends only the wait for the lock, and not a collection that has begun.
	s.work.Go(func() {
		defer cancel()
		_ = automatic{s}.ifStillRunning(diskspace.Automatic(ctx), box, func(ctx context.Context, op *operation) error {
			_, err := op.collectSteps(ctx, collection{})
			return err
		})
	})
	<-ctx.Done()
}

// FoundStep is a step with the snapshots on both sides of it, which are stored and can be read.
type FoundStep struct {
	*sandbox.Step

	// Box is the sandbox that was asked about. The step may have run in one of its ancestors.
	Box      *sandbox.Sandbox
	From, To *sandbox.Snapshot
}

// Unchanged reports whether the step is a command or a cell during which no file changed. Only such steps as changed
// files are recorded, so its From and To are the one snapshot that was the newest at its time.
func (f *FoundStep) Unchanged() bool { return f.From.ID == f.To.ID }

// FindStep returns the step that has an ID. If there is none, the error says why.
func (s *Service) FindStep(ctx context.Context, target sandboxes.Target, id string) (found *FoundStep, err error) {
	_, err = s.run(ctx, target, apikey.Read, func(ctx context.Context, op *operation) error {
		step, err := op.findStep(ctx, id)
		if err != nil {
			return err
		}
		found, err = s.OpenStep(ctx, op.box, step)
		return err
	})
	return found, err
}

// OpenStep finds the snapshots of a step that Steps has listed.
func (s *Service) OpenStep(ctx context.Context, box *sandbox.Sandbox, step *sandbox.Step) (*FoundStep, error) {
	var sides []*sandbox.Snapshot
	for _, id := range []string{step.Before, step.After} {
		snap, err := s.DB.Snapshot(ctx, box.Team, id)
		// A sandbox can go back to its own start even if a user has deleted that snapshot. So can a step that began
		// after the deletion.
		isDeleted := err == nil && snap.RemovedAt.After(step.StartedAt) && snap.ID != box.Origin
		if errors.Is(err, database.ErrNotFound) || isDeleted {
			return nil, prunedStepError(step.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("read the record of a step's snapshot: %w", err)
		}
		if snap, err = s.Snapshots.Finalize(ctx, snap); err != nil {
			return nil, err
		}
		sides = append(sides, snap)
	}
	return &FoundStep{Step: step, Box: box, From: sides[0], To: sides[1]}, nil
}

func (op *operation) findStep(ctx context.Context, id string) (*sandbox.Step, error) {
	// The record is read first, so that a command which has ended by then has its cut in the queue.
	command, err := op.DB.Command(ctx, id)
	if errors.Is(err, database.ErrNotFound) {
		command = nil
	} else if err != nil {
		return nil, fmt.Errorf("read the command's record: %w", err)
	}
	guest, err := op.collectSteps(ctx, collection{})
	if err != nil {
		return nil, err
	}
	search := &stepSearch{id: id, command: command}
	if err := op.Snapshots.WalkBack(ctx, op.box, search.visit); err != nil {
		return nil, err
	}

	// A sandbox that has crashed has lost its queued steps, although it goes back only when it next starts.
	wentBack := command != nil && (op.box.Failure != nil || sandboxes.WentBackSince(op.box, command.Epoch))
	isOwn := command != nil && command.Sandbox == op.box.ID && !wentBack
	switch {
	case search.step != nil:
		return search.step, nil
	case search.lastLine != nil:
		return nil, errdefs.New(errdefs.Invalid, "%s has several steps, of which the last is %s", id, search.lastLine.ID).
			WithHint("name one of its steps")
	case op.box.StepsSince.IsZero() || isOwn && command.StartedAt.Before(op.box.StepsSince):
		return nil, NoStepsError(op.box)
	case slices.Contains(guest.running, id) || isOwn && command.EndedAt.IsZero():
		return nil, errdefs.New(errdefs.Conflict, "%s is still running", id).
			WithHint("wait for it to finish, or stop it with `paddock kill`")
	case !isOwn:
		return nil, errdefs.New(errdefs.CommandNotFound, "the sandbox's history has no step %.80q", id).
			WithHint("it changed no file, ran in another sandbox, was taken back by a rewind or a crash, or is too old")
	case search.later >= sandbox.KeptSteps || search.removed:
		return nil, prunedStepError(id)
	}
	return op.unchangedStep(ctx, command)
}

// stepSearch looks for a step, from the newest snapshot backwards.
type stepSearch struct {
	id string
	// command is nil unless the ID is that of a recent command or cell.
	command *database.Command

	step *sandbox.Step
	// lastLine is the newest step within the command, if that is a terminal or a turn.
	lastLine *sandbox.Step
	// later counts the steps that ended after the command had started.
	later int
	// removed says that a user has deleted the step's snapshot.
	removed bool
}

func (s *stepSearch) visit(snap *sandbox.Snapshot) bool {
	for _, step := range snap.StepsNewestFirst() {
		switch {
		case step.ID == s.id && snap.Removed():
			s.removed = true
			return false
		case step.ID == s.id:
			s.step = step
			return false
		case step.Within == s.id:
			s.lastLine = step
			return false
		case s.command != nil && step.EndedAt.After(s.command.StartedAt):
			s.later++
		}
	}
	return true
}

// unchangedStep describes a command or a cell that has changed no file.
func (op *operation) unchangedStep(ctx context.Context, command *database.Command) (*sandbox.Step, error) {
	snap, err := op.stateAt(ctx, command.EndedAt)
	if err != nil {
		return nil, err
	}
	if err := op.checkNoStepLost(ctx, command); err != nil {
		return nil, err
	}
	return &sandbox.Step{
		ID:        command.ID,
		Kind:      sandbox.KindOfID(command.ID),
		Text:      command.Target,
		StartedAt: command.StartedAt,
		EndedAt:   command.EndedAt,
		Before:    snap.ID,
		After:     snap.ID,
		Sandbox:   op.box.ID,
	}, nil
}

// checkNoStepLost fails if a pending snapshot has been abandoned since a command began. The command's step may have
// gone with that snapshot, so the lack of a step does not prove that the command changed nothing.
func (op *operation) checkNoStepLost(ctx context.Context, command *database.Command) error {
	if _, err := op.head(ctx); err != nil { // this settles the snapshots that are still pending
		return err
	}
	// A fork's first snapshots follow a pending snapshot of its parent.
	for _, id := range slices.Compact([]string{op.box.ID, cmp.Or(op.box.Parent, op.box.ID)}) {
		lost, err := op.Log.LostSnapshotSince(ctx, op.box.Team, id, command.StartedAt)
		if err != nil {
			return fmt.Errorf("look for a snapshot that was lost: %w", err)
		}
		if lost {
			return errdefs.New(errdefs.CommandNotFound, "the snapshots around %s could not be stored", command.ID).
				WithHint("`paddock audit ls %s --type %s` says why; `paddock changes` still shows all changes",
					id, audit.SnapshotFail)
		}
	}
	return nil
}

// stateAt returns the snapshot that comes closest to the sandbox's state at a time, which may still be in the guest.
func (op *operation) stateAt(ctx context.Context, at time.Time) (*sandbox.Snapshot, error) {
	if _, err := op.collectSteps(ctx, collection{wanted: guestpb.Wanted_WANTED_ALL}); err != nil {
		return nil, err
	}
	return op.Snapshots.At(ctx, op.box, at)
}

// NoStepsError explains why a sandbox has not recorded its steps.
func NoStepsError(box *sandbox.Sandbox) error {
	if box.Ephemeral {
		return errdefs.New(errdefs.Conflict, "the sandbox is ephemeral, so it keeps no snapshots of its commands").
			WithHint("create a sandbox without --ephemeral")
	}
	return errdefs.New(errdefs.Conflict, "the sandbox was not taking a snapshot for each command").
		WithHint("the server's setting step-snapshots is off, or an earlier release started the sandbox; " +
			"in that case pause it, and restart it with `paddock resume --files-only`")
}

func prunedStepError(id string) error {
	return errdefs.New(errdefs.SnapshotNotFound, "the snapshots of %s are no longer kept", id).
		WithHint("a sandbox keeps those of its last %d steps, unless they are deleted", sandbox.KeptSteps)
}
