package sandboxes

import (
	"cmp"
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// awaitStart returns the record once it is no longer starting.
func (s *Service) awaitStart(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	for began := time.Now(); box.State == sandbox.Starting && !box.Deleted(); {
		var settled <-chan struct{}
		if k := s.keeper(box.ID); k != nil && !k.isSettled() {
			settled = k.settled
		}
		latest, err := s.lookup(ctx, box.Team, box.ID)
		if err != nil {
			return nil, err
		}
		box = latest
		if box.State != sandbox.Starting || box.Deleted() {
			break
		}
		pause := 250 * time.Millisecond
		if !s.Replicas.IsSelf(box.OwnerReplica) {
			pause = min(pause, 10*time.Millisecond+time.Since(began)/10)
		}
		select {
		case <-settled:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return box, nil
}

// awaitRunning waits out a start or a pause, wakes a sandbox that is paused, and fails unless it then runs.
func (s *Service) awaitRunning(ctx context.Context, box *sandbox.Sandbox) (*sandbox.Sandbox, error) {
	box, err := s.awaitStart(ctx, box)
	switch {
	case err != nil:
		return nil, err
	case box.Deleted() || box.State == sandbox.Failed:
		return nil, errEnded(box)
	case box.State == sandbox.Running:
		return box, nil
	}
	return s.exclusively(ctx, box, func(ctx context.Context, st *step) error { return st.run(ctx) })
}

// errEnded is the error of a sandbox that has failed or been deleted.
func errEnded(box *sandbox.Sandbox) error {
	switch {
	case box.State == sandbox.Failed && box.Failure.Reason == sandbox.CloneFailed:
		return errdefs.New(errdefs.CloneFailed, "%s", box.Failure.Message).
			WithHint("check the URL and the ref; a private repository needs a secret whose scope covers it")
	case box.State == sandbox.Failed && (!box.Deleted() || box.Ephemeral || neverStarted(box)):
		return errFailed(box)
	}
	return errDeleted(box)
}

// neverStarted reports whether a sandbox failed in the call that was to make it.
func neverStarted(box *sandbox.Sandbox) bool {
	return box.Failure != nil && (box.Failure.Reason == sandbox.StartFailed || box.Failure.Reason == sandbox.StartTimeout)
}

func errFailed(box *sandbox.Sandbox) error {
	failure := cmp.Or(box.Failure, &sandbox.Failure{Reason: sandbox.Crashed})
	err := errdefs.New(errdefs.SandboxFailed, "the sandbox %s has failed (%s): %s", box.ID, failure.Reason, failure.Message)
	next := "delete it, and create another"
	switch failure.Reason {
	case sandbox.StartFailed:
		next = "run `paddock doctor` on the server's host"
	case sandbox.StartTimeout:
		next = "check the template's start and ready commands, or raise the server's --start-timeout"
	case sandbox.OutOfMemory:
		next = "delete it, and create one with more memory"
	}
	if box.Head != "" && !box.Ephemeral && !box.Deleted() {
		next = "`paddock resume` takes it back to its newest snapshot; or " + next
	}
	return err.WithHint("%s", next)
}

// aftermath gives the keeper of a guest that did not answer a moment to record why, and returns the record or nil.
func (s *Service) aftermath(ctx context.Context, box *sandbox.Sandbox) *sandbox.Sandbox {
	if k := s.keeper(box.ID); k != nil && k.epoch.Load() == box.Epoch {
		select {
		case <-k.done:
		case <-time.After(time.Second):
		}
	}
	latest, _ := s.lookup(ctx, box.Team, box.ID)
	for i := 0; i < 10 && latest != nil && !s.Replicas.IsSelf(latest.OwnerReplica) && latest.Epoch == box.Epoch && latest.State.Live() && !latest.Deleted(); i++ {
		time.Sleep(100 * time.Millisecond)
		latest, _ = s.lookup(ctx, box.Team, box.ID)
	}
	return latest
}

// fate says what became of a sandbox under a call whose connection broke, or is nil if nothing did.
// Only a call that is made anew wakes it, since one that was attached would undo every pause.
func (s *Service) fate(ctx context.Context, box *sandbox.Sandbox) error {
	latest := s.aftermath(ctx, box)
	if latest != nil && latest.Saved { // a rewind is under way, whose outcome decides
		if err := s.repair(ctx, latest); err != nil {
			return err
		}
		latest = s.aftermath(ctx, box)
	}
	switch {
	case latest == nil:
		return nil
	case latest.Deleted() || latest.State == sandbox.Failed:
		return errEnded(latest)
	case latest.Epoch == box.Epoch && latest.State.Live():
		return nil
	case latest.Failure != nil && latest.Failure.Reason == sandbox.Crashed:
		var err error
		if latest, err = s.awaitRunning(ctx, latest); err != nil {
			return err
		}
	}
	if latest.Failure != nil || latest.Timeline > box.Epoch || latest.Recovery != nil && latest.Recovery.Epoch > box.Epoch {
		return errSetBack(latest, box.Epoch)
	}
	if head, err := s.Store.Snapshot(ctx, latest.Team, latest.Head); err == nil && head.Reason == sandbox.ForMove {
		return errdefs.New(errdefs.Unavailable, "the sandbox has moved to another node while the call was under way").WithHint("try again; its commands go on")
	}
	return errdefs.New(errdefs.SandboxPaused, "the sandbox was paused while the call was under way").WithHint("the next call wakes it, and its commands go on")
}

// errSetBack says how a sandbox has lost what it was doing in an epoch.
func errSetBack(latest *sandbox.Sandbox, epoch int64) error {
	switch {
	case latest.Failure != nil:
		return errdefs.New(errdefs.SandboxRestarted, "the sandbox was stopped: %s", latest.Failure.Message).WithHint("it goes back to its newest snapshot when it next starts")
	case latest.Recovery != nil && latest.Recovery.Epoch > epoch:
		return errdefs.New(errdefs.SandboxRestarted, "%s", latest.Recovery.Lost()).WithHint("look at what it has, and repeat what is missing")
	}
	return errdefs.New(errdefs.SandboxRestarted, "the sandbox was rewound, or resumed without its processes, while the call was under way").WithHint("look at what it has now")
}
