package sandboxes

import (
	"cmp"
	"context"

	"github.com/paddock-run/paddock/internal/control/warmpool"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func kindOf(box *sandbox.Sandbox) warmpool.Kind {
	return warmpool.Kind{Isolation: box.Isolation, Resources: box.Resources}
}

func specOf(box *sandbox.Sandbox, runner string) launcher.Spec {
	return launcher.Spec{ID: runner, Isolation: box.Isolation, Shape: box.Resources, Image: box.Image, GPU: box.GPU, Volumes: len(box.Mounts) > 0}
}

// Isolation returns the kind of wall that a caller's sandboxes get by default, once the host is known to offer it.
func (s *Service) Isolation(ctx context.Context, caller *apikey.Key) (sandbox.Isolation, error) {
	box := &sandbox.Sandbox{Team: caller.Team}
	if err := s.isolate(ctx, caller, box, "", nil); err != nil {
		return "", err
	}
	_, err := s.Fleet.Offer(ctx, box.Isolation)
	return box.Isolation, err
}

// isolate gives a new sandbox its kind of wall. from is its snapshot, if any.
func (s *Service) isolate(ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, asked sandbox.Isolation, from *sandbox.Snapshot) error {
	team, err := s.Store.Team(ctx, box.Team)
	if err != nil {
		return err
	}
	box.Isolation = cmp.Or(asked, caller.Isolation, team.Isolation)
	if box.Isolation == "" && from != nil {
		box.Isolation = from.Isolation
	}
	box.Isolation = cmp.Or(box.Isolation, s.DefaultIsolation)
	if err := cmp.Or(box.Isolation.Check(), caller.RequireIsolation(box.Isolation)); err != nil || box.Isolation.Meets(team.Isolation) {
		return err
	}
	return errdefs.New(errdefs.Forbidden, "the team requires %s", team.Isolation).WithHint("leave out --isolation")
}

// mayStart fails unless the team allows the wall of a sandbox that exists, and the host can put it up.
func (s *Service) mayStart(ctx context.Context, box *sandbox.Sandbox) error {
	team, err := s.Store.Team(ctx, box.Team)
	if err != nil {
		return err
	} else if !box.Isolation.Meets(team.Isolation) {
		return errdefs.New(errdefs.Forbidden, "the team now requires %s, and the sandbox's isolation is %s", team.Isolation, box.Isolation).
			WithHint("move its files with `paddock create --files-only --from %s`", cmp.Or(box.Head, "SNAPSHOT"))
	}
	_, err = s.Fleet.Offer(ctx, box.Isolation)
	return err
}

// accept keeps a key that requires a wall from doing more than read in a sandbox with another.
func accept(caller *apikey.Key, scope apikey.Scope, box *sandbox.Sandbox) error {
	if scope == apikey.Read {
		return nil
	}
	return caller.RequireIsolation(box.Isolation)
}
