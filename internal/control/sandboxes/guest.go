package sandboxes

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/guestapi"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// CallTimeout bounds a call to a guest that has no reason to take long.
const CallTimeout = 2 * time.Minute

// Target is a sandbox as a caller names it.
type Target struct {
	Caller *keys.Key
	Ref    string
}

// Stream lets fn use the agent of a running sandbox for as long as it likes, if the caller has the scope.
func (s *Service) Stream(ctx context.Context, t Target, scope keys.Scope, fn func(context.Context, *guestapi.Client) error) error {
	return s.use(ctx, t, scope, func(box *sandbox.Sandbox) error {
		ctx := context.WithValue(ctx, currentKey{}, box)
		if k := s.keeper(box.ID); k != nil && k.guest.Load() != nil {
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

// Event returns an event about the current sandbox.
func Event(ctx context.Context, kind audit.Type, target string, details audit.Details) *audit.Event {
	box := Current(ctx)
	return audit.New(ctx, box.Team, kind, target, details).In(box.ID)
}

// EachRunning lends fn the agent of every sandbox, in the background, since any of them may hang.
func (s *Service) EachRunning(ctx context.Context, fn func(context.Context, *guestapi.Client)) error {
	live, err := s.Store.LiveSandboxes(ctx)
	for _, box := range live {
		t := Target{Caller: &keys.Key{Team: box.Team, Scopes: keys.DefaultScopes}, Ref: box.ID}
		s.working.Go(func() {
			_ = s.Stream(ctx, t, keys.Read, func(ctx context.Context, guest *guestapi.Client) error { // it may have ended
				fn(ctx, guest)
				return nil
			})
		})
	}
	return err
}

// Call is Stream for one question, which the guest must answer in time.
func Call[T any](ctx context.Context, s *Service, t Target, scope keys.Scope, fn func(context.Context, *guestapi.Client) (T, error)) (answer T, err error) {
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
		err = fault.New(fault.Timeout, "the sandbox did not answer within %v", limit).Next("see whether it is overloaded with `paddock show`")
	}
	return answer, err
}

func (s *Service) use(ctx context.Context, t Target, scope keys.Scope, fn func(*sandbox.Sandbox) error) error {
	if err := t.Caller.Require(scope); err != nil {
		return err
	}
	box, err := s.lookup(ctx, t.Caller.Team, t.Ref)
	if err == nil {
		box, err = s.awaitRunning(ctx, box)
	}
	if err != nil {
		return err
	}
	if err = fn(box); !fault.Is(err, fault.Unavailable) || ctx.Err() != nil {
		return err
	}
	// A broken connection is seldom the cause: the sandbox has died, or been deleted.
	if k := s.keeper(box.ID); k != nil {
		select {
		case <-k.done:
		case <-time.After(time.Second):
		}
	}
	latest, lookupErr := s.lookup(ctx, box.Team, box.ID)
	if lookupErr != nil {
		return errors.Join(err, lookupErr)
	}
	if _, fate := s.awaitRunning(ctx, latest); fate != nil {
		return fate
	}
	return err
}

// Usage measures a running sandbox.
func (s *Service) Usage(ctx context.Context, t Target) (usage *runnerpb.UsageResponse, err error) {
	err = s.use(ctx, t, keys.Read, func(box *sandbox.Sandbox) (err error) {
		client := s.Fleet.Client(box.Runner)
		defer client.Close()
		usage, err = Within(ctx, CallTimeout, func(ctx context.Context) (*runnerpb.UsageResponse, error) {
			return client.Usage(ctx, &runnerpb.UsageRequest{Owner: ownerOf(box)})
		})
		return err
	})
	return usage, err
}

// Processes lists what runs in a sandbox.
func (s *Service) Processes(ctx context.Context, t Target) ([]*guestpb.Process, error) {
	res, err := Call(ctx, s, t, keys.Read, func(ctx context.Context, guest *guestapi.Client) (*guestpb.ProcessesResponse, error) {
		return guest.Agent.Processes(ctx, &emptypb.Empty{})
	})
	return res.GetProcesses(), err
}
