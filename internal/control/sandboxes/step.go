package sandboxes

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// stepTimeout is the deadline of a snapshot, pause, resume, fork or rewind. It is long since they move a whole disk.
const stepTimeout = 2 * time.Hour

// step is a step of one sandbox's life, with its turn. It goes on even if its caller does not wait.
type step struct {
	*Service

	seat *seat
	// box is the record as the step last read or wrote it.
	box *sandbox.Sandbox
}

// exclusively gives fn the turn, and a sandbox that is running, paused or failed. It returns the record as fn left it.
func (s *Service) exclusively(ctx context.Context, box *sandbox.Sandbox, fn func(context.Context, *step) error) (*sandbox.Sandbox, error) {
	held, leave := s.seat(box.ID)
	defer leave()
	giveBack, err := s.Replicas.Lock(ctx, turnOf(box.ID))
	if err != nil {
		return nil, err
	}
	defer giveBack()
	if !s.beginWork() {
		return nil, errStopping()
	}
	defer s.working.Done()
	ctx, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	defer context.AfterFunc(s.lifetime, func() { abort(errStopping()) })()
	defer time.AfterFunc(stepTimeout, func() { abort(errdefs.New(errdefs.Timeout, "it was not done within %v", stepTimeout)) }).Stop()
	held.mu.Lock()
	held.abort = abort
	held.mu.Unlock()

	st := &step{Service: s, seat: held, box: box}
	if err = st.steady(ctx); err == nil {
		err = fn(ctx, st)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return st.box, err
}

// turnOf names the lock that is held for each step that takes time, so that they come one after another.
func turnOf(id string) string { return "sandbox " + id }

// seize takes the turn from whichever step has it, for one that cannot wait. The turn must be given back.
func (s *Service) seize(ctx context.Context, id string, cause *errdefs.Error) (giveBack func(), err error) {
	for ctx = context.WithoutCancel(ctx); ; time.Sleep(10 * time.Millisecond) {
		if giveBack, err = s.Replicas.TryLock(ctx, turnOf(id)); giveBack != nil || err != nil {
			return giveBack, err
		} else if replica, held, _ := s.Replicas.LockHolder(ctx, turnOf(id)); held {
			_, _ = s.peers.abort.On(ctx, replica, aborting{id, cause}) // one that does not answer soon loses the turn anyway
		}
	}
}

func errStopping() error {
	return errdefs.New(errdefs.Unavailable, "the server is stopping").WithHint("try again")
}

// beginWork adds to the work that Wait waits for, unless that may have returned.
func (s *Service) beginWork() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return false
	}
	s.working.Add(1)
	return true
}

// steady reads the record, and sees out a start that is under way, or a pause or rewind that was cut short.
func (st *step) steady(ctx context.Context) error {
	box, err := st.lookup(ctx, st.box.Team, st.box.ID)
	if err == nil {
		box, err = st.awaitStart(ctx, box)
	}
	if err != nil {
		return err
	} else if box.Deleted() {
		return errEnded(box)
	}
	st.box = box
	switch {
	case box.Saved:
		return st.abandonRewind(ctx)
	case box.State == sandbox.Pausing:
		return st.unpause(ctx)
	}
	return nil
}

// write is update for the step's own sandbox, in the epoch that it knows.
func (st *step) write(ctx context.Context, w database.ChangeSet, change Mutation) error {
	return st.writeAll(ctx, w, change.asMany)
}

// writeAll is write for a change that has several events.
func (st *step) writeAll(ctx context.Context, w database.ChangeSet, change func(*sandbox.Sandbox) ([]*audit.Event, error)) error {
	box, err := st.commit(ctx, st.box.Team, st.box.ID, w, func(box *sandbox.Sandbox) ([]*audit.Event, error) {
		if box.Epoch != st.box.Epoch {
			return nil, errMoved(box)
		}
		return change(box)
	})
	if err == nil {
		st.box = box
	}
	return err
}

// become moves the state machine on.
func become(box *sandbox.Sandbox, next sandbox.State) error {
	if !box.State.CanBecome(next) {
		return errMoved(box)
	}
	box.State = next
	return nil
}

func errMoved(box *sandbox.Sandbox) error {
	return errdefs.New(errdefs.Conflict, "the sandbox is %s, in epoch %d", box.State, box.Epoch).WithHint("see `paddock show`, and try again")
}

// request is exclusively for a caller who has the scope.
func (s *Service) request(ctx context.Context, t Target, scope apikey.Scope, fn func(context.Context, *step) error) (*sandbox.Sandbox, error) {
	if err := t.Caller.Require(scope); err != nil {
		return nil, err
	}
	box, err := s.find(ctx, t.Caller.Team, t.Ref)
	if err == nil {
		err = accept(t.Caller, scope, box)
	}
	if err != nil {
		return nil, err
	}
	defer s.Hold(ctx, box)()
	return s.exclusively(ctx, box, fn)
}
