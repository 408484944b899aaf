package sandboxes

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// recover makes the runners match the records again. It calls no runner, so one
// that hangs cannot hold up the server.
func (s *Service) recover(ctx context.Context) error {
	live, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	// A sandbox that starts from a snapshot names its runner only once that is ready.
	kept := map[string]bool{}
	for _, box := range live {
		kept[box.Runner] = box.State != sandbox.Starting || box.Head != ""
	}
	if err := s.Fleet.Sweep(ctx, kept); err != nil {
		slog.Error("cannot remove every abandoned runner", "error", err)
	}
	for _, box := range live {
		s.takeOver(ctx, box)
	}
	return nil
}

// adopt is recover for a replica. It takes a few at a time, so that those which are left share them out.
func (s *Service) adopt(ctx context.Context) error {
	const few = 32
	if !s.beginWork() {
		return nil
	}
	defer s.working.Done()
	for {
		s.adopting.Lock()
		boxes, err := s.Store.Adopt(ctx, few)
		for _, box := range boxes {
			s.takeOver(ctx, box)
		}
		s.adopting.Unlock()
		if errors.Is(err, database.ErrCommitUnknown) {
			s.working.Go(func() { s.reconcile(s.Store.LiveSandboxes) })
		}
		if len(boxes) < few {
			return err
		}
	}
}

// takeOver gives a keeper to a sandbox that has a runner.
func (s *Service) takeOver(ctx context.Context, box *sandbox.Sandbox) {
	switch {
	case box.State != sandbox.Starting:
		s.keep(ctx, *box, nil)
	case box.Head != "":
		s.keep(ctx, *box, func(ctx context.Context, k *keeper) error { return k.resume(ctx, time.Now()) })
	default:
		s.keep(ctx, *box, s.startAgain)
	}
	if box.State == sandbox.Pausing {
		s.repairLater(box)
	}
}

// repair sees out a pause that may have been cut short. A turn begins by thawing the sandbox.
func (s *Service) repair(ctx context.Context, box *sandbox.Sandbox) error {
	_, err := s.exclusively(ctx, box, func(context.Context, *step) error { return nil })
	return err
}

// repairLater repeats repair in the background until it works, for a sandbox whose keeper may have ended.
func (s *Service) repairLater(box *sandbox.Sandbox) {
	s.working.Go(func() {
		for {
			err := s.repair(s.lifetime, box)
			if err == nil || errdefs.Is(err, errdefs.SandboxNotFound, errdefs.SandboxFailed) {
				return
			}
			select {
			case <-time.After(time.Second):
			case <-s.lifetime.Done():
				return
			}
		}
	})
}

// doubt reports whether a write that was to give some sandboxes runners may have been made, though it failed. They then get their keepers later.
func (s *Service) doubt(failure error, boxes ...*sandbox.Sandbox) bool {
	if !errors.Is(failure, database.ErrCommitUnknown) || !s.beginWork() {
		return errors.Is(failure, database.ErrCommitUnknown)
	}
	go func() {
		defer s.working.Done()
		s.reconcile(func(ctx context.Context) (found []*sandbox.Sandbox, err error) {
			for _, box := range boxes {
				if box, err := s.Store.Sandbox(ctx, box.Team, box.ID); err == nil {
					found = append(found, box)
				} else if !errors.Is(err, database.ErrNotFound) {
					return nil, err
				}
			}
			return found, nil
		})
	}()
	return true
}

// reconcile gives a keeper to each of some records that should have one here. It looks twice, since a commit may land late.
func (s *Service) reconcile(read func(context.Context) ([]*sandbox.Sandbox, error)) {
	for looks, pause := 0, time.Second; looks < 2; {
		select {
		case <-time.After(pause):
		case <-s.lifetime.Done():
			return
		}
		if _, err := read(s.lifetime); err != nil { // so that no create waits behind an outage
			continue
		}
		s.admitting.Lock()
		s.adopting.Lock()
		s.mu.Lock()
		kept := maps.Clone(s.keepers) // before the records, since a keeper writes its last and then ends
		s.mu.Unlock()
		boxes, err := read(s.lifetime)
		for _, box := range boxes {
			if k := kept[box.ID]; box.State.Live() && !box.Deleted() && s.Replicas.IsSelf(box.OwnerReplica) && (k == nil || k.isSettled() && k.epoch.Load() < box.Epoch) {
				s.takeOver(s.lifetime, box)
			}
		}
		s.adopting.Unlock()
		s.admitting.Unlock()
		if err == nil {
			looks = looks + 1
			pause = 10 * time.Second
		}
	}
}

// startAgain repeats a start that a crash cut short. Nothing of the user's had run.
func (s *Service) startAgain(ctx context.Context, k *keeper) error {
	t, err := s.templateOf(&k.box)
	if err != nil {
		return err
	}
	if err := k.replaceRunner(ctx); err != nil {
		return err
	}
	return k.start(ctx, t, false)
}
