package lifecycle

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Network describes what a sandbox may reach.
func (s *Service) Network(ctx context.Context, target sandboxes.Target) (*network.Plan, error) {
	box, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}
	return s.Planner.Plan(ctx, box)
}

// Headers returns the headers that a sandbox's gateway adds to requests. A header may hold a credential, so reading
// them takes the right to replace them.
func (s *Service) Headers(ctx context.Context, target sandboxes.Target) ([]network.Header, error) {
	if err := target.Caller.Require(apikey.Manage); err != nil {
		return nil, err
	}
	box, err := s.Sandboxes.Get(ctx, target.Caller, target.Ref)
	if err != nil {
		return nil, err
	}
	return s.Planner.Headers(ctx, box)
}

// EditNetwork changes a sandbox's rules, secrets or budget. When it returns, every connection that is no longer allowed
// has been closed.
func (s *Service) EditNetwork(
	ctx context.Context, target sandboxes.Target, change network.Change,
) (*network.Plan, error) {
	box, err := s.Sandboxes.Update(ctx, target, apikey.Manage, func(box *sandbox.Sandbox) (*audit.Event, error) {
		if err := s.Planner.Apply(ctx, target.Caller, box, change); err != nil {
			return nil, err
		}
		return sandboxes.Event(ctx, box, audit.NetRules, network.AuditDetails(box.Network)), nil
	})
	if err != nil {
		return nil, err
	}
	idempotency.Commit(ctx)
	if err := s.supervisors.Reconfigure(ctx, box); err != nil {
		return nil, err
	}
	return s.Planner.Plan(ctx, box)
}

// Reconfigure brings up to date the gateways of a team's live sandboxes, as far as affected selects them.
func (s *Service) Reconfigure(ctx context.Context, team string, affected func(*sandbox.Sandbox) bool) error {
	live, err := s.DB.LiveSandboxes(ctx)
	if err != nil {
		return fmt.Errorf("list the live sandboxes: %w", err)
	}
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, box := range live {
		if box.Team == team && affected(box) {
			group.Go(func() error { return s.supervisors.Reconfigure(ctx, box) })
		}
	}
	return group.Wait()
}
