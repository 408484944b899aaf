package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
)

const (
	// memory is how long idempotency keys and tombstones are kept.
	memory = 24 * time.Hour
	// atOnce bounds the sandboxes that are worked on together.
	atOnce = 16
)

// bury turns a record into a tombstone, which keeps nothing that the user wrote.
func bury(ctx context.Context, box *sandbox.Sandbox, reason string) *audit.Event {
	e := event(ctx, box, audit.SandboxDelete, audit.Details{"reason": reason})
	box.DeletedAt, box.Name, box.Labels, box.Env = store.Now(), "", nil, nil
	box.Network, box.Ports, box.Git = sandbox.Network{}, nil, sandbox.Repository{}
	return e
}

// markFailed records why a sandbox has failed. With discard, the record is buried too.
func markFailed(ctx context.Context, box *sandbox.Sandbox, failure *sandbox.Failure, discard bool) *audit.Event {
	box.State, box.Failure = sandbox.Failed, failure
	e := event(ctx, box, audit.SandboxFail, audit.Details{"reason": failure.Reason, "deleted": discard})
	if e.Outcome = audit.Failed; discard {
		bury(ctx, box, failure.Reason)
	}
	return e
}

// Delete works from every state, and returns when all is freed. Repeating it by ID is harmless.
func (s *Service) Delete(ctx context.Context, caller *keys.Key, ref string) error {
	if err := caller.Require(keys.Manage); err != nil || once.Done(ctx) {
		return err
	}
	box, err := s.lookup(ctx, caller.Team, ref)
	if err != nil {
		return err
	}
	return s.end(ctx, box, func(box *sandbox.Sandbox) (*audit.Event, error) { return bury(ctx, box, "requested"), nil })
}

// end writes the record first: if the server dies before the runner is
// removed, the next one sweeps it away.
func (s *Service) end(ctx context.Context, box *sandbox.Sandbox, change Mutation) error {
	s.Log.CatchUp(ctx, box.Team, box.ID) // so that what it did comes before its end
	ended, err := s.update(ctx, box.Team, box.ID, change)
	if fault.Is(err, fault.SandboxNotFound) {
		ended, err = s.lookup(ctx, box.Team, box.ID) // another call got there first, and may not have finished
	}
	if err != nil {
		return err
	}
	if k := s.keeper(box.ID); k != nil {
		k.cancel()
		<-k.done
	}
	return s.Fleet.End(ended.Runner)
}

// Shutdown ends every sandbox, and refuses new ones from then on.
func (s *Service) Shutdown(ctx context.Context, caller *keys.Key) (int, error) {
	if err := caller.Require(keys.Operator); err != nil {
		return 0, err
	}
	s.admitting.Lock()
	s.closed = true
	s.admitting.Unlock()
	live, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return 0, err
	}
	return len(live), s.endAll(ctx, live, func(box *sandbox.Sandbox) (*audit.Event, error) {
		return markFailed(ctx, box, &sandbox.Failure{Reason: sandbox.ShutDown, Message: "the server was shut down"}, box.Ephemeral), nil
	})
}

func (s *Service) endAll(ctx context.Context, boxes []*sandbox.Sandbox, change Mutation) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, box := range boxes {
		group.Go(func() error {
			if err := s.end(ctx, box, change); !errors.Is(err, errUnchanged) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}

func (s *Service) deadlineChanged() {
	select {
	case s.deadlines <- struct{}{}:
	default:
	}
}

// expire sleeps until the next lifetime ends.
func (s *Service) expire(ctx context.Context) {
	var tidied time.Time
	for ctx.Err() == nil {
		sleep, err := s.expireDue(ctx)
		if err == nil && time.Since(tidied) > time.Hour {
			tidied, err = time.Now(), s.Store.Forget(ctx, time.Now().Add(-memory))
		}
		if err != nil {
			slog.Error("cannot expire sandboxes", "error", err)
			sleep = time.Second
		}
		select {
		case <-time.After(sleep):
		case <-s.deadlines:
		case <-ctx.Done():
		}
	}
}

func (s *Service) expireDue(ctx context.Context) (sleep time.Duration, err error) {
	// Timers stand still while a host is suspended, and deadlines do not.
	const longest = 30 * time.Second
	boxes, err := s.Store.ExpiringSandboxes(ctx, atOnce)
	if err != nil || len(boxes) == 0 {
		return longest, err
	}
	if wait := time.Until(boxes[0].ExpiresAt); wait > 0 {
		return min(wait, longest), nil
	}
	return 0, s.endAll(ctx, boxes, func(box *sandbox.Sandbox) (*audit.Event, error) {
		// Judged on the version that is written, so an extension that came first wins.
		if !box.Expired(store.Now()) {
			return nil, errUnchanged
		}
		return bury(ctx, box, "expired"), nil
	})
}
