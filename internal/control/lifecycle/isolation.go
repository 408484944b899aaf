package lifecycle

import (
	"cmp"
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// DefaultIsolationFor returns the isolation that a caller's sandboxes get by default, provided that the host offers it.
func (s *Service) DefaultIsolationFor(ctx context.Context, caller *apikey.Key) (sandbox.Isolation, error) {
	isolation, err := s.chooseIsolation(ctx, caller, "", nil)
	if err != nil {
		return "", err
	}
	_, err = s.Fleet.CheckIsolation(ctx, isolation)
	return isolation, err
}

// chooseIsolation returns the isolation of a new sandbox. from is the snapshot that it starts from, if any.
func (s *Service) chooseIsolation(
	ctx context.Context, caller *apikey.Key, asked sandbox.Isolation, from *sandbox.Snapshot,
) (sandbox.Isolation, error) {
	team, err := s.DB.Team(ctx, caller.Team)
	if err != nil {
		return "", fmt.Errorf("read the team's required isolation: %w", err)
	}
	var inherited sandbox.Isolation
	if from != nil {
		inherited = from.Isolation
	}
	isolation := cmp.Or(asked, caller.Isolation, team.Isolation, inherited, s.DefaultIsolation)

	if err := isolation.Validate(); err != nil {
		return "", err
	}
	if err := caller.RequireIsolation(isolation); err != nil {
		return "", err
	}
	if !isolation.Meets(team.Isolation) {
		return "", errdefs.New(errdefs.Forbidden, "the team requires %s", team.Isolation).
			WithHint("leave out --isolation")
	}
	return isolation, nil
}

// checkIsolationAvailable fails unless the team still allows an existing sandbox's isolation, and the host offers it.
func (s *Service) checkIsolationAvailable(ctx context.Context, box *sandbox.Sandbox) error {
	team, err := s.DB.Team(ctx, box.Team)
	if err != nil {
		return fmt.Errorf("read the team's required isolation: %w", err)
	}
	if !box.Isolation.Meets(team.Isolation) {
		return errdefs.New(errdefs.Forbidden,
			"the team now requires %s, and the sandbox's isolation is %s", team.Isolation, box.Isolation).
			WithHint("move its files with `paddock create --files-only --from %s`", cmp.Or(box.Head, "SNAPSHOT"))
	}
	_, err = s.Fleet.CheckIsolation(ctx, box.Isolation)
	return err
}
