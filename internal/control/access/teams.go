package access

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/store"
)

const defaultTeam = "default"

func (s *Service) team(ctx context.Context, ref string) (*keys.Team, error) {
	team, err := s.Store.Team(ctx, ref)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fault.New(fault.NotFound, "there is no team %.80q", ref).Next("list them with `paddock team ls`")
	}
	return team, err
}

// OwnTeam returns the caller's team.
func (s *Service) OwnTeam(ctx context.Context, caller *keys.Key) (*keys.Team, error) {
	return s.team(ctx, caller.Team)
}

// CreateTeam makes a team, or returns the one that has the name.
func (s *Service) CreateTeam(ctx context.Context, caller *keys.Key, name string) (*keys.Team, error) {
	if err := caller.Require(keys.Operator); err != nil {
		return nil, err
	}
	if err := sandbox.CheckName("team", name); err != nil {
		return nil, err
	}
	team := &keys.Team{ID: ident.New(ident.Team), Name: name, CreatedAt: store.Now()}
	err := s.Store.InsertTeam(ctx, team, audit.New(ctx, team.ID, audit.TeamCreate, name, nil))
	if errors.Is(err, store.ErrExists) {
		return s.team(ctx, name)
	}
	return team, err
}

// ListTeams lists every team.
func (s *Service) ListTeams(ctx context.Context, caller *keys.Key, page store.Page) ([]*keys.Team, error) {
	if err := caller.Require(keys.Operator); err != nil {
		return nil, err
	}
	return s.Store.Teams(ctx, page)
}

// DeleteTeam deletes a team that has no sandboxes, with its keys.
func (s *Service) DeleteTeam(ctx context.Context, caller *keys.Key, ref string) error {
	if err := caller.Require(keys.Operator); err != nil || once.Done(ctx) {
		return err
	}
	team, err := s.team(ctx, ref)
	if err != nil {
		return err
	}
	if team.ID == caller.Team || team.Name == defaultTeam {
		return fault.New(fault.Conflict, "the team %s is the default one or the caller's own", team.Name).Next("revoke its keys instead")
	}
	err = s.Store.DeleteTeam(ctx, team.ID, once.With(ctx, audit.New(ctx, team.ID, audit.TeamDelete, team.Name, nil)))
	if errors.Is(err, store.ErrInUse) {
		return fault.New(fault.Conflict, "the team %s still has sandboxes, snapshots, templates or volumes", team.Name).Next("delete them first")
	} else if errors.Is(err, store.ErrHeld) {
		return fault.New(fault.LegalHold, "the team %s is under a legal hold", team.Name).Next("lift it first, with `paddock team set --legal-hold=false`")
	}
	return err
}
