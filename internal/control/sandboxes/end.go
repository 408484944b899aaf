package sandboxes

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// bury turns a record into a tombstone, which keeps nothing that the user wrote.
func bury(ctx context.Context, box *sandbox.Sandbox, reason string) *audit.Event {
	e := event(ctx, box, audit.SandboxDelete, audit.Details{"reason": reason})
	box.DeletedAt = database.Now()
	box.Name = ""
	box.Labels = nil
	box.Env = nil
	box.Network = sandbox.Network{}
	box.Ports = nil
	box.Ingress = nil
	box.Git = sandbox.Repository{}
	box.Agent = nil
	box.Initial = nil
	return e
}

// markFailed records why a sandbox has failed. With discard, the record is buried too.
func markFailed(ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure, discard bool) *audit.Event {
	box.State = sandbox.Failed
	box.Failure = failure
	box.Timeline = box.Epoch + 1
	box.GPU = ""
	box.Saved = false
	e := event(ctx, box, audit.SandboxFail, audit.Details{"reason": failure.Reason, "deleted": discard, "comes_back": false})
	e.Outcome = audit.Failed
	if discard {
		bury(ctx, box, failure.Reason)
	}
	return e
}

// markLost records that a sandbox has stopped unsaved. It is paused at its newest snapshot, and keeps the failure until it wakes.
func markLost(ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure) *audit.Event {
	e := markFailed(ctx, box, failure, false)
	box.State = sandbox.Paused
	e.Details["comes_back"] = true
	return e
}

// Delete works from every state, and returns when all is freed. Repeating it by ID is harmless.
// The automatic snapshots go with the sandbox, and those that were asked for stay.
func (s *Service) Delete(ctx context.Context, caller *apikey.Key, ref string) error {
	// A retry sees to what is left to free, but a name may be another's by now.
	if err := caller.Require(apikey.Manage); err != nil || idempotency.AlreadyDone(ctx) && !ids.Valid(ref) {
		return err
	}
	box, err := s.lookup(ctx, caller.Team, ref)
	if err != nil {
		return err
	}
	return s.delete(ctx, box, func(box *sandbox.Sandbox) (*audit.Event, error) {
		return idempotency.CommitWith(ctx, bury(ctx, box, "requested")), nil
	})
}

// EnsureDeleted is Delete for a sandbox that may never have been made.
func (s *Service) EnsureDeleted(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := s.Delete(ctx, caller, ref); !errdefs.Is(err, errdefs.SandboxNotFound) {
		return err
	}
	return nil
}

// deletion can be called off by due, which is asked on the version that is written.
func deletion(ctx context.Context, reason string, due func(*sandbox.Sandbox) bool) Mutation {
	return func(box *sandbox.Sandbox) (*audit.Event, error) {
		if due != nil && !due(box) {
			return nil, errUnchanged
		}
		return bury(ctx, box, reason), nil
	}
}

// delete does not wait for a step that is under way.
func (s *Service) delete(ctx context.Context, box *sandbox.Sandbox, change Mutation) error {
	defer s.Snapshots.Reclaiming(ctx)()
	err := s.end(ctx, box, errdefs.New(errdefs.SandboxNotFound, "the sandbox %s was deleted meanwhile", box.ID).WithHint("create another"), change)
	if errors.Is(err, database.ErrLegalHold) {
		return snapshots.ErrHeld("the sandbox")
	}
	return err
}

// delete is for a step that has the turn.
func (st *step) delete(ctx context.Context, reason string, due func(*sandbox.Sandbox) bool) error {
	defer st.Snapshots.Reclaiming(ctx)()
	st.Log.CatchUp(ctx, st.box.Team, st.box.ID)
	if err := st.write(ctx, database.ChangeSet{}, deletion(ctx, reason, due)); err != nil {
		return err
	}
	return st.letGo(st.box)
}

// end writes the record first: if the server dies before the runner is removed,
// the next one sweeps it away. cause is what a step that it cuts short fails with.
func (s *Service) end(ctx context.Context, box *sandbox.Sandbox, cause *errdefs.Error, change Mutation) error {
	s.Log.CatchUp(ctx, box.Team, box.ID) // so that what it did comes before its end
	ended, err := s.update(ctx, box.Team, box.ID, change)
	if errdefs.Is(err, errdefs.SandboxNotFound) {
		ended, err = s.lookup(ctx, box.Team, box.ID) // another call got there first, and may not have finished
	}
	if err != nil {
		return err
	}
	giveBack, err := s.seize(ctx, box.ID, cause)
	if err != nil {
		return err
	}
	defer giveBack()
	err = s.letGo(ended)
	if ended.Deleted() && ended.Head != "" {
		s.Snapshots.Thin(ctx, ended.Lineage)
	}
	return err
}
