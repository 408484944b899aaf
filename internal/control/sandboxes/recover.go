package sandboxes

import (
	"context"
	"log/slog"

	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// recover makes the runners match the records again. It calls no runner, so one
// that hangs cannot hold up the server.
func (s *Service) recover(ctx context.Context) error {
	live, err := s.Store.LiveSandboxes(ctx)
	if err != nil {
		return err
	}
	running := map[string]bool{}
	for _, box := range live {
		running[box.Runner] = box.State == sandbox.Running
	}
	if err := s.Fleet.Sweep(ctx, running); err != nil {
		slog.Error("cannot remove every abandoned runner", "error", err)
	}
	for _, box := range live {
		if box.State == sandbox.Running {
			s.keep(ctx, *box, nil)
		} else {
			s.keep(ctx, *box, s.startAgain)
		}
	}
	return nil
}

// startAgain repeats a start that a crash cut short. Nothing of the user's had run.
func (s *Service) startAgain(ctx context.Context, k *keeper) error {
	t, err := s.Templates.Prepare(ctx, &keys.Key{Team: k.box.Team, Scopes: keys.DefaultScopes}, k.box.Template)
	if err != nil {
		return err
	}
	if err := k.replaceRunner(ctx); err != nil {
		return err
	}
	return k.start(ctx, t, false)
}
