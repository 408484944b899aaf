package sandboxes

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/sandbox"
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
		switch {
		case box.State != sandbox.Starting:
			s.keep(ctx, *box, nil)
		case box.Head != "":
			s.keep(ctx, *box, func(ctx context.Context, k *keeper) error { return k.resume(ctx, time.Now()) })
		default:
			s.keep(ctx, *box, s.startAgain)
		}
		if box.State == sandbox.Pausing {
			s.working.Go(func() {
				_, _ = s.exclusively(ctx, box, func(context.Context, *step) error { return nil }) // a turn begins by thawing it
			})
		}
	}
	return nil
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
