package usage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Caps are checked each tick. Running sandboxes are charged each minute, and storage, which takes longer to add up, every five.
const tick, settleEvery, storageEvery = 500 * time.Millisecond, 120, 600

// QuotaStatus is a quota, and how much of it is taken.
type QuotaStatus struct {
	*database.Quota

	Used metering.Quota
}

// quota returns that of a key or a team that the caller may see. It is empty if there is none.
func (s *Service) quota(ctx context.Context, caller *apikey.Key, ref string) (_ *database.Quota, err error) {
	q := &database.Quota{Owner: ref}
	if !ids.Is(ids.Key, ref) {
		if q.Team, err = s.team(ctx, caller, ref); err == nil {
			q.Owner = q.Team
			_, err = s.DB.Team(ctx, q.Team)
		}
	} else if key, keyErr := s.DB.Key(ctx, ref); keyErr != nil || key.Team != caller.Team && caller.Require(apikey.Operator) != nil {
		err = cmp.Or(keyErr, database.ErrNotFound)
	} else {
		q.Team = key.Team
	}
	if errors.Is(err, database.ErrNotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no key or team %.40q", ref).WithHint("give the ID that `paddock key ls` or `paddock team ls` shows")
	} else if err != nil {
		return nil, err
	}
	if stored, err := s.DB.Quota(ctx, q.Owner); !errors.Is(err, database.ErrNotFound) {
		return stored, err
	}
	return q, nil
}

// Quota describes that of a key, by its ID, or of a team.
func (s *Service) Quota(ctx context.Context, caller *apikey.Key, ref string) (*QuotaStatus, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	q, err := s.quota(ctx, caller, ref)
	if err != nil {
		return nil, err
	}
	used, err := s.DB.QuotaUsed(ctx, q)
	return &QuotaStatus{q, used}, err
}

// SetQuota replaces one. Sandboxes that already run are left to, unless the spend is at its cap.
func (s *Service) SetQuota(ctx context.Context, caller *apikey.Key, ref string, quota metering.Quota) (*QuotaStatus, error) {
	if err := cmp.Or(caller.Require(apikey.Admin), quota.Validate()); err != nil {
		return nil, err
	}
	q, err := s.quota(ctx, caller, ref)
	switch {
	case err != nil:
		return nil, err
	case q.Owner == q.Team:
		err = caller.Require(apikey.Operator)
	case caller.Require(apikey.Operator) != nil:
		err = s.RequireNoQuota(ctx, caller)
		if key, _ := s.DB.Key(ctx, q.Owner); key != nil && key.Require(apikey.Operator) == nil {
			err = caller.Require(apikey.Operator)
		}
	}
	if err == nil && quota.Spend > 0 && s.Prices.IsFree() {
		err = metering.NoPricesError("a spend cap")
	}
	q.Quota = quota
	if err == nil && !idempotency.AlreadyDone(ctx) {
		err = s.DB.SaveQuota(ctx, q, idempotency.CommitWith(ctx, audit.New(ctx, q.Team, audit.QuotaSet, q.Owner, audit.Details{"quota": quota})))
	}
	if err != nil {
		return nil, err
	}
	used, err := s.DB.QuotaUsed(ctx, q)
	return &QuotaStatus{q, used}, err
}

// RequireNoQuota fails if a key has a quota, which it could else escape by making another key or changing its own.
func (s *Service) RequireNoQuota(ctx context.Context, caller *apikey.Key) error {
	_, err := s.DB.Quota(ctx, caller.ID)
	if errors.Is(err, database.ErrNotFound) || caller.Require(apikey.Operator) == nil {
		return nil
	}
	return cmp.Or[error](err, errdefs.New(errdefs.Forbidden, "the API key %s has a quota, so it can neither make keys nor change quotas", caller.ID).WithHint("use a key that has none"))
}

// Run charges for time as it passes, and pauses the sandboxes of whoever reaches a spend cap, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var pausing sync.Map
	var all sync.WaitGroup
	defer all.Wait()
	for n := 0; ctx.Err() == nil; n++ {
		quotas, err := s.DB.ActiveQuotas(ctx)
		if err == nil && n%settleEvery == 0 {
			err = s.settle(ctx, "", n%storageEvery == 0)
		}
		for _, q := range quotas {
			if used, usedErr := s.DB.QuotaUsed(ctx, q); !q.SpendCapReached(used) {
				err = cmp.Or(err, usedErr)
			} else if _, begun := pausing.LoadOrStore(q.Owner, nil); !begun {
				all.Go(func() {
					defer pausing.Delete(q.Owner)
					s.pause(ctx, q, used)
				})
			}
		}
		if err != nil && ctx.Err() == nil && !errdefs.Is(err, errdefs.Unavailable) {
			slog.Warn("cannot meter", "error", err)
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

func (s *Service) pause(ctx context.Context, q *database.Quota, used metering.Quota) {
	s.Log.RecordOrQueue(ctx, audit.New(ctx, q.Team, audit.QuotaReach, q.Owner, audit.Details{"cap": q.Spend, "spend": used.Spend}))
	if err := s.Lifecycle.PauseAll(ctx, q.Owner, string(errdefs.SpendCap)); err != nil && ctx.Err() == nil {
		slog.Warn("cannot pause every sandbox at a spend cap", "owner", q.Owner, "error", err)
		select {
		case <-time.After(10 * time.Second):
		case <-ctx.Done():
		}
	}
}
