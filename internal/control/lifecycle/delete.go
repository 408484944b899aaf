package lifecycle

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// condition is checked on the very version of a record that is about to be written, so a write that came first can
// still call an action off.
type condition func(*sandbox.Sandbox) bool

func always(*sandbox.Sandbox) bool { return true }

// Delete works in every state, and returns when the sandbox's resources are free. Repeating it by ID is harmless.
// The automatic snapshots go with the sandbox, and the snapshots that a user asked for stay.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	// A retry frees whatever is left, but by now the name may be another sandbox's.
	if idempotency.AlreadyDone(ctx) && !ids.Valid(ref) {
		return nil
	}
	box, err := s.Sandboxes.LoadWithDeleted(ctx, caller.Team, ref)
	if err != nil {
		return err
	}
	return s.deleteNow(ctx, box, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		event := sandboxes.Tombstone(ctx, box, "requested")
		return []*audit.Event{idempotency.CommitWith(ctx, event)}, nil
	})
}

// EnsureDeleted is Delete for a sandbox that may never have been created.
func (s *Service) EnsureDeleted(ctx context.Context, caller *apikey.Key, ref string) error {
	err := s.Delete(ctx, caller, ref)
	if errdefs.Is(err, errdefs.SandboxNotFound) {
		return nil
	}
	return err
}

// deletion returns the mutation that deletes a sandbox if a condition holds.
func deletion(ctx context.Context, reason string, when condition) sandboxes.Mutation {
	return func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if !when(box) {
			return nil, sandboxes.ErrUnchanged
		}
		return []*audit.Event{sandboxes.Tombstone(ctx, box, reason)}, nil
	}
}

// deleteNow deletes a sandbox by a mutation, without waiting for an operation that is under way.
func (s *Service) deleteNow(ctx context.Context, box *sandbox.Sandbox, mutation sandboxes.Mutation) error {
	reclaimed := s.Snapshots.Reclaiming(ctx)
	defer reclaimed()
	cause := errdefs.New(errdefs.SandboxNotFound, "the sandbox %s was deleted meanwhile", box.ID).
		WithHint("create a new sandbox")
	err := s.terminate(ctx, box, cause, mutation)
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.LegalHoldError("the sandbox")
	}
	return err
}

// delete deletes the sandbox whose lock the operation holds.
func (op *operation) delete(ctx context.Context, reason string, when condition) error {
	reclaimed := op.Snapshots.Reclaiming(ctx)
	defer reclaimed()
	op.flushEvents(ctx, op.box)
	if err := op.write(ctx, database.ChangeSet{}, deletion(ctx, reason, when)); err != nil {
		return err
	}
	return op.removeRunner(op.box)
}

// stopUnsaved stops a live sandbox at once. It goes back to its newest snapshot when it next starts.
func (s *Service) stopUnsaved(ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure) error {
	cause := errdefs.New(errdefs.SandboxPaused, "the sandbox was stopped: %s", failure.Message)
	err := s.terminate(ctx, box, cause, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if !box.State.Live() {
			return nil, sandboxes.ErrUnchanged
		}
		if box.Ephemeral {
			return sandboxes.RecordFailure(ctx, box, failure, sandboxes.Discarded)
		}
		return sandboxes.RecordFailure(ctx, box, failure, sandboxes.Recoverable)
	})
	if errors.Is(err, sandboxes.ErrUnchanged) {
		return nil
	}
	return err
}

// terminate takes a sandbox's runner away by a mutation. An operation that is under way fails with cause.
// The record is written first: if the server dies before the runner is removed, the next server removes it.
func (s *Service) terminate(
	ctx context.Context, box *sandbox.Sandbox, cause *errdefs.Error, mutation sandboxes.Mutation,
) error {
	s.flushEvents(ctx, box)
	ended, err := s.Sandboxes.Mutate(ctx, box.Team, box.ID, database.ChangeSet{}, mutation)
	if errdefs.Is(err, errdefs.SandboxNotFound) {
		// Another call deleted the sandbox first, and may not have finished.
		ended, err = s.Sandboxes.LoadWithDeleted(ctx, box.Team, box.ID)
	}
	if err != nil {
		return err
	}

	unlock, err := s.locks.preempt(ctx, box.ID, cause)
	if err != nil {
		return err
	}
	defer unlock()
	err = s.removeRunner(ended)
	if ended.Deleted() && ended.Head != "" {
		s.Snapshots.Prune(ctx, ended.Lineage)
	}
	return err
}

// flushEvents moves the runner's pending events into the audit log, so that what a sandbox did is logged before its
// pause, rewind or deletion.
func (s *Service) flushEvents(ctx context.Context, box *sandbox.Sandbox) {
	s.Log.CatchUp(ctx, box.Team, box.ID)
}
