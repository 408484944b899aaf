package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
)

const (
	// memory is how long idempotency keys and tombstones are kept.
	memory = 24 * time.Hour
	// endingAtOnce bounds the sandboxes that are ended together.
	endingAtOnce = 16
)

// bury turns a record into a tombstone, which keeps nothing that the user wrote.
func bury(box *sandbox.Sandbox) {
	box.DeletedAt, box.Name, box.Labels, box.Env = store.Now(), "", nil, nil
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
	return s.end(ctx, box, func(box *sandbox.Sandbox) error {
		bury(box)
		return nil
	})
}

// end writes the record first: if the server dies before the runner is
// removed, the next one sweeps it away.
func (s *Service) end(ctx context.Context, box *sandbox.Sandbox, change func(*sandbox.Sandbox) error) error {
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
	return len(live), s.endAll(ctx, live, func(box *sandbox.Sandbox) error {
		box.State = sandbox.Failed
		box.Failure = &sandbox.Failure{Reason: sandbox.ShutDown, Message: "the server was shut down"}
		if box.Ephemeral {
			bury(box)
		}
		return nil
	})
}

func (s *Service) endAll(ctx context.Context, boxes []*sandbox.Sandbox, change func(*sandbox.Sandbox) error) error {
	var group errgroup.Group
	group.SetLimit(endingAtOnce)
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
	boxes, err := s.Store.ExpiringSandboxes(ctx, endingAtOnce)
	if err != nil || len(boxes) == 0 {
		return longest, err
	}
	if wait := time.Until(boxes[0].ExpiresAt); wait > 0 {
		return min(wait, longest), nil
	}
	return 0, s.endAll(ctx, boxes, func(box *sandbox.Sandbox) error {
		// Judged on the version that is written, so an extension that came first wins.
		if !box.Expired(store.Now()) {
			return errUnchanged
		}
		bury(box)
		return nil
	})
}
