package usage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/ctxtime"
)

const (
	// pollInterval is how often spend caps are checked.
	pollInterval = 500 * time.Millisecond
	// Running sandboxes are charged every minute. Storage takes longer to add up, and is charged every five minutes.
	pollsPerCharge        = int(time.Minute / pollInterval)
	pollsPerStorageCharge = 5 * pollsPerCharge
	// pauseRetryDelay keeps a sandbox that cannot be paused from causing a new attempt, and a new event, at every poll.
	pauseRetryDelay = 10 * time.Second
)

// Run charges for time as it passes, and pauses the sandboxes of any key or team that reaches its spend cap. It returns
// when ctx is canceled. Only one replica should run it.
func (s *Service) Run(ctx context.Context) {
	m := &monitor{service: s}
	defer m.pauses.Wait()

	for poll := 0; ctx.Err() == nil; poll++ {
		// The database reports its own outages.
		if err := m.poll(ctx, poll); err != nil && ctx.Err() == nil && !errdefs.Is(err, errdefs.Unavailable) {
			slog.Warn("cannot meter usage", "error", err)
		}
		ctxtime.Sleep(ctx, pollInterval)
	}
}

// monitor is the state of one call to Run.
type monitor struct {
	service *Service
	// pausing is the set of quota owners whose sandboxes are being paused.
	pausing sync.Map
	pauses  sync.WaitGroup
}

// poll does the work of the nth poll. No failure to charge, or to check one quota, keeps it from checking the others.
func (m *monitor) poll(ctx context.Context, n int) error {
	quotas, err := m.service.DB.ActiveQuotas(ctx)
	if err != nil {
		return fmt.Errorf("list the quotas: %w", err)
	}

	errs := []error{m.chargeIfDue(ctx, n)}
	for _, quota := range quotas {
		errs = append(errs, m.enforceSpendCap(ctx, quota))
	}
	return errors.Join(errs...)
}

func (m *monitor) chargeIfDue(ctx context.Context, poll int) error {
	if poll%pollsPerCharge != 0 {
		return nil
	}
	if err := m.service.chargeRunningTime(ctx, ""); err != nil {
		return err
	}
	if poll%pollsPerStorageCharge != 0 {
		return nil
	}
	return m.service.chargeStorage(ctx, "")
}

// enforceSpendCap starts to pause an owner's sandboxes if the owner has reached its cap. It does not wait for the
// pauses, so that a slow pause cannot delay the checks of other owners.
func (m *monitor) enforceSpendCap(ctx context.Context, quota *database.Quota) error {
	used, err := m.service.DB.QuotaUsed(ctx, quota)
	if err != nil {
		return fmt.Errorf("add up the usage of %s: %w", quota.Owner, err)
	}
	if !quota.SpendCapReached(used) {
		return nil
	}

	if _, alreadyPausing := m.pausing.LoadOrStore(quota.Owner, nil); !alreadyPausing {
		m.pauses.Go(func() {
			defer m.pausing.Delete(quota.Owner)
			m.service.pauseAtSpendCap(ctx, quota, used)
		})
	}
	return nil
}

func (s *Service) pauseAtSpendCap(ctx context.Context, quota *database.Quota, used metering.Quota) {
	details := audit.Details{"cap": quota.Spend, "spend": used.Spend}
	s.Log.RecordOrQueue(ctx, audit.New(ctx, quota.Team, audit.QuotaReach, quota.Owner, details))

	err := s.Lifecycle.PauseAll(ctx, quota.Owner, string(errdefs.SpendCap))
	if err != nil && ctx.Err() == nil {
		slog.Warn("cannot pause every sandbox at a spend cap", "owner", quota.Owner, "error", err)
		ctxtime.Sleep(ctx, pauseRetryDelay)
	}
}
