package sandboxes

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// CallTimeout bounds a call to a guest that has no reason to take long.
const CallTimeout = 2 * time.Minute

// Target is a sandbox as a caller names it.
type Target struct {
	Caller *apikey.Key
	Ref    string
	// Since, if set, is an epoch in which a job began. The job does not wake the sandbox, and fails if that has gone back in time.
	Since int64
}

// check says why a job cannot go on in a sandbox, if it cannot.
func (t Target) check(box *sandbox.Sandbox) error {
	switch {
	case t.Since == 0:
	case box.Deleted() || box.State == sandbox.Failed:
		return errEnded(box)
	case box.Timeline > t.Since:
		return errSetBack(box, t.Since)
	case box.State != sandbox.Running:
		return errdefs.New(errdefs.SandboxPaused, "the sandbox is paused")
	}
	return nil
}

// Stream lets fn use the agent of a sandbox for as long as it likes, if the caller has the scope. It wakes one that is paused.
func (s *Service) Stream(ctx context.Context, t Target, scope apikey.Scope, fn func(context.Context, *guestapi.Client) error) error {
	return s.use(ctx, t, scope, func(box *sandbox.Sandbox) error {
		ctx := context.WithValue(ctx, currentKey{}, box)
		if k := s.keeper(box.ID); k != nil && k.epoch.Load() == box.Epoch && k.guest.Load() != nil {
			return fn(ctx, k.guest.Load())
		}
		guest := s.Fleet.Client(box.Runner).Guest(ownerOf(box))
		defer guest.Close()
		return fn(ctx, guest)
	})
}

type currentKey struct{}

// Current returns the sandbox whose agent a function has been lent.
func Current(ctx context.Context) *sandbox.Sandbox {
	return ctx.Value(currentKey{}).(*sandbox.Sandbox) //nolint:errcheck // Stream has set it
}

// Renew moves a cursor's epoch, which is 0 if it is not known, to that of the current sandbox. It refuses one from an abandoned past.
func Renew(ctx context.Context, epoch *int64) error {
	box := Current(ctx)
	if *epoch != 0 && *epoch < box.Timeline {
		return errdefs.New(errdefs.OutputExpired, "the cursor is from before the sandbox went back to a snapshot, and its output may be other now").WithHint("read it from the start")
	}
	*epoch = box.Epoch
	return nil
}

// Event returns an event about the current sandbox.
func Event(ctx context.Context, kind audit.Type, target string, details audit.Details) *audit.Event {
	box := Current(ctx)
	return audit.New(ctx, box.Team, kind, target, details).WithSandbox(box.ID)
}

// WhenRunning lends fn the agent of every sandbox that runs, and of each that is resumed from now on.
// It does so in the background, since any of them may hang, and keeps none awake.
func (s *Service) WhenRunning(fn func(context.Context, *guestapi.Client)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.whenRunning = append(s.whenRunning, fn)
	s.lend(fn)
}

// lend is called with the lock held.
func (s *Service) lend(fn func(context.Context, *guestapi.Client)) {
	for _, k := range s.keepers {
		if k.lend != nil && s.lifetime.Err() == nil {
			s.working.Go(func() { k.lend(fn) })
		}
	}
}

func (s *Service) lendAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fn := range s.whenRunning {
		s.lend(fn)
	}
}

// Call is Stream for one question, which the guest must answer in time.
func Call[T any](ctx context.Context, s *Service, t Target, scope apikey.Scope, fn func(context.Context, *guestapi.Client) (T, error)) (answer T, err error) {
	err = s.Stream(ctx, t, scope, func(ctx context.Context, guest *guestapi.Client) (err error) {
		answer, err = Within(ctx, CallTimeout, func(ctx context.Context) (T, error) { return fn(ctx, guest) })
		return err
	})
	return answer, err
}

// Within keeps a guest that does not answer from holding a call for ever.
func Within[T any](ctx context.Context, limit time.Duration, fn func(context.Context) (T, error)) (T, error) {
	// Not a deadline, which would be sent to the guest for it to enforce.
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(limit, cancel)
	answer, err := fn(limited)
	if !timer.Stop() && err != nil {
		err = errdefs.New(errdefs.Timeout, "the sandbox did not answer within %v", limit).WithHint("see whether it is overloaded with `paddock show`")
	}
	return answer, err
}

func (s *Service) use(ctx context.Context, t Target, scope apikey.Scope, fn func(*sandbox.Sandbox) error) error {
	if err := t.Caller.Require(scope); err != nil {
		return err
	}
	box, err := s.lookup(ctx, t.Caller.Team, t.Ref)
	if err == nil {
		err = accept(t.Caller, scope, box)
	}
	if err != nil {
		return err
	}
	release, waited, err := s.enter(ctx, box)
	defer release()
	if waited && err == nil {
		box, err = s.lookup(ctx, box.Team, box.ID)
	}
	if err == nil && t.Since != 0 {
		if box, err = s.awaitStart(ctx, box); err == nil {
			err = t.check(box)
		}
	} else if err == nil {
		box, err = s.awaitRunning(ctx, box)
	}
	if err != nil {
		return err
	}
	if err = fn(box); errdefs.Is(err, errdefs.CommandNotFound, errdefs.WatchNotFound, errdefs.CellNotFound, errdefs.ContextNotFound) && box.Recovery != nil {
		return errdefs.From(err).WithHint("it may be from before %s", box.Recovery.Lost())
	} else if !errdefs.Is(err, errdefs.Unavailable) || ctx.Err() != nil {
		return err
	}
	// A broken connection is seldom the cause: the sandbox has died, or been paused or deleted.
	return cmp.Or(s.fate(ctx, box), err)
}

// Processes lists what runs in a sandbox.
func (s *Service) Processes(ctx context.Context, t Target) ([]*guestpb.Process, error) {
	res, err := Call(ctx, s, t, apikey.Read, func(ctx context.Context, guest *guestapi.Client) (*guestpb.ProcessesResponse, error) {
		return guest.Agent.Processes(ctx, &emptypb.Empty{})
	})
	return res.GetProcesses(), err
}
