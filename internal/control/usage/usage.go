// Package usage reports what teams and API keys have used, manages their quotas, and pauses their sandboxes at a spend
// cap. It runs in the server.
//
// The counting is done by the database, in the same transactions that write whatever is counted.
package usage

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// maxTeams is the most teams whose storage is charged in one pass.
const maxTeams = 100_000

// Database is the part of the database that the service uses.
type Database interface {
	FlushMeters(ctx context.Context, team string) error
	MeterStorage(ctx context.Context, team string) error
	UsageReport(ctx context.Context, f database.UsageFilter, groupBy []string, limit int) ([]*database.UsageRow, error)

	SaveQuota(ctx context.Context, quota *database.Quota, events ...*audit.Event) error
	Quota(ctx context.Context, owner string) (*database.Quota, error)
	ActiveQuotas(ctx context.Context) ([]*database.Quota, error)
	QuotaUsed(ctx context.Context, quota *database.Quota) (metering.Quota, error)

	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Key(ctx context.Context, id string) (*apikey.Key, error)
}

// Service holds the use cases of usage and quotas.
type Service struct {
	DB        Database
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Log       *auditlog.Service
	Prices    metering.Prices
}

// visibleTeam returns the ID of the team that ref names, provided that the caller may see that team's usage. An empty
// ref means the caller's team.
func (s *Service) visibleTeam(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if ref == "" {
		return caller.Team, nil
	}
	team, lookupErr := s.DB.Team(ctx, ref)
	if lookupErr == nil && team.ID == caller.Team {
		return team.ID, nil
	}

	// The scope is checked before lookupErr, which would reveal which teams exist.
	if err := caller.Require(apikey.Operator); err != nil {
		return "", err
	}
	if ids.Is(ids.Team, ref) {
		// A deleted team cannot be looked up, but its usage remains.
		return ref, nil
	}
	if lookupErr != nil {
		return "", errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).
			WithHint("list the teams with `paddock team ls`")
	}
	return team.ID, nil
}

// chargeRunningTime charges a team, or every team if teamID is empty, for the time that its sandboxes have run so far.
func (s *Service) chargeRunningTime(ctx context.Context, teamID string) error {
	if err := s.DB.FlushMeters(ctx, teamID); err != nil {
		return fmt.Errorf("charge for running sandboxes: %w", err)
	}
	return nil
}

// chargeStorage charges a team, or every team if teamID is empty, for its storage so far.
func (s *Service) chargeStorage(ctx context.Context, teamID string) error {
	if teamID != "" {
		return s.DB.MeterStorage(ctx, teamID)
	}

	teams, err := s.DB.Teams(ctx, database.Page{Limit: maxTeams})
	if err != nil {
		return fmt.Errorf("list the teams: %w", err)
	}
	for _, team := range teams {
		if err := s.DB.MeterStorage(ctx, team.ID); err != nil {
			return fmt.Errorf("charge the team %s for storage: %w", team.ID, err)
		}
	}
	return nil
}
