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

// defaultTeam is the name of the team that owns the server's first API key.
const defaultTeam = "default"

// CallerTeam returns the caller's team.
func (s *Service) CallerTeam(ctx context.Context, caller *apikey.Key) (*apikey.Team, error) {
	return s.findTeam(ctx, caller.Team)
}

// CreateTeam creates a team, or returns the existing team with that name.
func (s *Service) CreateTeam(ctx context.Context, caller *apikey.Key, name string) (*apikey.Team, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	if err := sandbox.ValidateName("team", name); err != nil {
		return nil, err
	}
	return s.ensureTeam(ctx, name)
}

func (s *Service) ensureTeam(ctx context.Context, name string) (*apikey.Team, error) {
	team := &apikey.Team{ID: ids.New(ids.Team), Name: name, CreatedAt: database.Now()}
	err := s.DB.InsertTeam(ctx, team, audit.New(ctx, team.ID, audit.TeamCreate, name, nil))
	if errors.Is(err, database.ErrExists) {
		return s.findTeam(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	return team, nil
}

// ListTeams lists every team.
func (s *Service) ListTeams(ctx context.Context, caller *apikey.Key, page database.Page) ([]*apikey.Team, error) {
	if err := caller.Require(apikey.Operator); err != nil {
		return nil, err
	}
	return s.DB.Teams(ctx, page)
}

// DeleteTeam deletes a team and its API keys. The team must have no sandboxes, snapshots, templates or volumes left.
func (s *Service) DeleteTeam(ctx context.Context, caller *apikey.Key, ref string) error {
	if err := caller.Require(apikey.Operator); err != nil {
		return err
	}
	if idempotency.AlreadyDone(ctx) {
		return nil
	}

	team, err := s.findTeam(ctx, ref)
	if err != nil {
		return err
	}
	if team.ID == caller.Team || team.Name == defaultTeam {
		return errdefs.New(errdefs.Conflict,
			"the team %s cannot be deleted, because it is the default team or the caller's own", team.Name).
			WithHint("revoke its keys instead")
	}

	event := audit.New(ctx, team.ID, audit.TeamDelete, team.Name, nil)
	err = s.DB.DeleteTeam(ctx, team.ID, idempotency.CommitWith(ctx, event))
	if errors.Is(err, database.ErrInUse) {
		return errdefs.New(errdefs.Conflict, "the team %s still has sandboxes, snapshots, templates or volumes", team.Name).
			WithHint("delete them first")
	}
	if errors.Is(err, database.ErrLegalHold) {
		return errdefs.New(errdefs.LegalHold, "the team %s is under a legal hold", team.Name).
			WithHint("lift the hold first, with `paddock team set --legal-hold=false`")
	}
	return err
}

// findTeam returns the team with an ID or a name.
func (s *Service) findTeam(ctx context.Context, ref string) (*apikey.Team, error) {
	team, err := s.DB.Team(ctx, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).
			WithHint("list the teams with `paddock team ls`")
	}
	return team, err
}

// administeredTeam returns the ID of the team that ref names, provided that the caller may manage that team's keys and
// settings. An empty ref means the caller's team.
func (s *Service) administeredTeam(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if err := caller.Require(apikey.Admin); err != nil {
		return "", err
	}
	if ref == "" {
		return caller.Team, nil
	}

	team, lookupErr := s.findTeam(ctx, ref)
	if lookupErr == nil && team.ID == caller.Team {
		return team.ID, nil
	}
	// The scope is checked before lookupErr, which would reveal which teams exist.
	if err := caller.Require(apikey.Operator); err != nil {
		return "", err
	}
	if lookupErr != nil {
		return "", lookupErr
	}
	return team.ID, nil
}
