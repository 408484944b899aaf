package usage

import (
	"context"
	"errors"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// QuotaStatus is a quota, and how much of it is in use.
type QuotaStatus struct {
	*database.Quota

	Used metering.Quota
}

// Quota returns the quota of an API key or a team. ref is a key's ID, a team's ID or name, or "" for the caller's team.
func (s *Service) Quota(ctx context.Context, caller *apikey.Key, ref string) (*QuotaStatus, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	quota, err := s.findQuota(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	return s.status(ctx, quota)
}

// SetQuota replaces the quota of an API key or a team. Sandboxes that are already running keep running even if they
// exceed the new limits, unless the spend cap has been reached.
func (s *Service) SetQuota(
	ctx context.Context, caller *apikey.Key, ref string, limits metering.Quota,
) (*QuotaStatus, error) {
	if err := caller.Require(apikey.Admin); err != nil {
		return nil, err
	}
	if err := limits.Validate(); err != nil {
		return nil, err
	}
	quota, err := s.findQuota(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	if err := s.authorizeChange(ctx, caller, quota); err != nil {
		return nil, err
	}
	if limits.Spend > 0 && s.Prices.IsFree() {
		return nil, metering.NoPricesError("a spend cap")
	}

	quota.Quota = limits
	if !idempotency.AlreadyDone(ctx) {
		event := audit.New(ctx, quota.Team, audit.QuotaSet, quota.Owner, audit.Details{"quota": limits})
		if err := s.DB.SaveQuota(ctx, quota, idempotency.CommitWith(ctx, event)); err != nil {
			return nil, err
		}
	}
	return s.status(ctx, quota)
}

// authorizeChange checks that an admin may change a quota. Only an operator may change the quota of a team, or of an
// operator's key.
func (s *Service) authorizeChange(ctx context.Context, caller *apikey.Key, quota *database.Quota) error {
	if caller.Has(apikey.Operator) {
		return nil
	}
	if quota.Owner == quota.Team {
		return caller.Require(apikey.Operator)
	}

	owner, err := s.DB.Key(ctx, quota.Owner)
	if err != nil {
		return err
	}
	if owner.Has(apikey.Operator) {
		return caller.Require(apikey.Operator)
	}
	return s.RequireNoQuota(ctx, caller)
}

// RequireNoQuota refuses a caller that has a quota, unless the caller is an operator. It guards the requests by which a
// key could escape its quota: creating another key, and changing quotas.
func (s *Service) RequireNoQuota(ctx context.Context, caller *apikey.Key) error {
	if caller.Has(apikey.Operator) {
		return nil
	}
	_, err := s.DB.Quota(ctx, caller.ID)
	if errors.Is(err, database.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return errdefs.New(errdefs.Forbidden,
		"the API key %s has a quota, so it cannot create keys or change quotas", caller.ID).
		WithHint("use a key that has no quota")
}

func (s *Service) status(ctx context.Context, quota *database.Quota) (*QuotaStatus, error) {
	used, err := s.DB.QuotaUsed(ctx, quota)
	if err != nil {
		return nil, err
	}
	return &QuotaStatus{Quota: quota, Used: used}, nil
}

// findQuota returns the quota of a key or team that the caller may see. An owner with no quota gets a quota that limits
// nothing.
func (s *Service) findQuota(ctx context.Context, caller *apikey.Key, ref string) (*database.Quota, error) {
	ownerID, teamID, err := s.findOwner(ctx, caller, ref)
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no key or team %.40q", ref).
			WithHint("give the ID that `paddock key ls` or `paddock team ls` shows")
	}
	if err != nil {
		return nil, err
	}

	quota, err := s.DB.Quota(ctx, ownerID)
	if errors.Is(err, database.ErrNotFound) {
		return &database.Quota{Owner: ownerID, Team: teamID}, nil
	}
	return quota, err
}

// findOwner returns the ID of the key or team that ref names, and the ID of its team. Another team's key gives
// database.ErrNotFound, unless the caller is an operator.
func (s *Service) findOwner(ctx context.Context, caller *apikey.Key, ref string) (ownerID, teamID string, err error) {
	if ids.Is(ids.Key, ref) {
		key, err := s.DB.Key(ctx, ref)
		if err != nil {
			return "", "", err
		}
		if key.Team != caller.Team && !caller.Has(apikey.Operator) {
			return "", "", database.ErrNotFound
		}
		return ref, key.Team, nil
	}

	teamID, err = s.visibleTeam(ctx, caller, ref)
	if err != nil {
		return "", "", err
	}
	// visibleTeam accepts the ID of a deleted team, but such a team cannot have a quota.
	if _, err := s.DB.Team(ctx, teamID); err != nil {
		return "", "", err
	}
	return teamID, teamID, nil
}
