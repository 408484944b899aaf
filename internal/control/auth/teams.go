package auth

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const defaultTeam = "default"

func (s *Service) team(ctx context.Context, ref string) (*apikey.Team, error) {
	team, err := s.DB.Team(ctx, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).WithHint("list them with `paddock team ls`")
	}
	return team, err
}

// CallerTeam returns the caller's team.
func (s *Service) CallerTeam(ctx context.Context, caller *apikey.Key) (*apikey.Team, error) {
	return s.team(ctx, caller.Team)
}

// CreateTeam makes a team, or returns the one that has the name.
func (s *Service) CreateTeam(ctx context.Context, caller *apikey.Key, name string) (*apikey.Team, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	if err := sandbox.ValidateName("team", name); err != nil {
		return nil, err
	}
	team := &apikey.Team{ID: ids.New(ids.Team), Name: name, CreatedAt: database.Now()}
	err := s.DB.InsertTeam(ctx, team, audit.New(ctx, team.ID, audit.TeamCreate, name, nil))
	if errors.Is(err, database.ErrExists) {
		return s.team(ctx, name)
	}
	return team, err
}

// ListTeams lists every team.
func (s *Service) ListTeams(ctx context.Context, caller *apikey.Key, page database.Page) ([]*apikey.Team, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	return s.DB.Teams(ctx, page)
}

// DeleteTeam deletes a team that has no sandboxes, with its keys.
func (s *Service) DeleteTeam(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Operator); err != nil || idempotency.AlreadyDone(ctx) {
		return err
	}
	team, err := s.team(ctx, ref)
	if err != nil {
		return err
	}
	if team.ID == caller.Team || team.Name == defaultTeam {
		return errdefs.New(errdefs.Conflict, "the team %s is the default one or the caller's own", team.Name).WithHint("revoke its keys instead")
	}
	err = s.DB.DeleteTeam(ctx, team.ID, idempotency.CommitWith(ctx, audit.New(ctx, team.ID, audit.TeamDelete, team.Name, nil)))
	if errors.Is(err, database.ErrInUse) {
		return errdefs.New(errdefs.Conflict, "the team %s still has sandboxes, snapshots, templates or volumes", team.Name).WithHint("delete them first")
	} else if errors.Is(err, database.ErrLegalHold) {
		return errdefs.New(errdefs.LegalHold, "the team %s is under a legal hold", team.Name).WithHint("lift it first, with `paddock team set --legal-hold=false`")
	}
	return err
}
