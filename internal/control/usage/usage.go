// Package usage reports what has been metered, and holds teams and keys to their quotas. The store does the counting, in the writes of what is counted.
package usage

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/metering"
	"github.com/paddock-run/paddock/internal/store"
)

// MaxRows bounds a report.
const MaxRows = 100_000

// Store is what the service needs of the database.
type Store interface {
	SettleMeters(ctx context.Context, team string) error
	MeterStorage(ctx context.Context, team string) error
	Metered(ctx context.Context, f store.UsageFilter, by []string, limit int) ([]*store.UsageRow, error)
	SaveQuota(ctx context.Context, q *store.Quota, events ...*audit.Event) error
	Quota(ctx context.Context, owner string) (*store.Quota, error)
	Quotas(ctx context.Context) ([]*store.Quota, error)
	QuotaUsed(ctx context.Context, q *store.Quota) (metering.Quota, error)
	Teams(ctx context.Context, page store.Page) ([]*keys.Team, error)
	Team(ctx context.Context, ref string) (*keys.Team, error)
	Key(ctx context.Context, id string) (*keys.Key, error)
}

// Service holds the use cases of usage and quotas.
type Service struct {
	Store     Store
	Sandboxes *sandboxes.Service
	Log       *auditlog.Service
	Prices    metering.Prices
}

// Report is some usage in groups, and its sum.
type Report struct {
	Rows  []*store.UsageRow
	Total metering.Amounts
}

// Report describes usage up to this moment. The filter's team is the caller's if empty, and every team if "*". Its sandbox may be a name.
func (s *Service) Report(ctx context.Context, caller *keys.Key, f store.UsageFilter, by []string) (_ *Report, err error) {
	if err := caller.Require(keys.Read); err != nil {
		return nil, err
	}
	for _, group := range by {
		if !slices.Contains(store.UsageGroups, group) {
			return nil, fault.New(fault.Invalid, "usage cannot be grouped by %.40q", group).Next("choose from %s", strings.Join(store.UsageGroups, ", "))
		}
	}
	if len(by) == 0 {
		by = []string{"sandbox"}
	}
	if f.Team == "*" {
		f.Team, err = "", caller.Require(keys.Operator)
	} else {
		f.Team, err = s.team(ctx, caller, f.Team)
	}
	if err != nil {
		return nil, err
	} else if f.Sandbox != "" && !ident.Valid(f.Sandbox) {
		box, err := s.Sandboxes.Get(ctx, caller, f.Sandbox)
		if err != nil {
			return nil, err
		}
		f.Sandbox = box.ID
	}
	if f.Team != "" {
		s.Log.CatchUp(ctx, f.Team, f.Sandbox)
	}
	if err := s.settle(ctx, f.Team, true); err != nil {
		return nil, err
	}
	r := &Report{}
	if r.Rows, err = s.Store.Metered(ctx, f, by, MaxRows+1); len(r.Rows) > MaxRows {
		return nil, fault.New(fault.TooLarge, "the report has over %d rows", MaxRows).Next("take a shorter time, or group it by less")
	}
	for _, row := range r.Rows {
		r.Total = r.Total.Plus(row.Amounts)
	}
	return r, err
}

// team returns the ID of one that the caller may see, by default its own.
func (s *Service) team(ctx context.Context, caller *keys.Key, ref string) (string, error) {
	if ref == "" {
		return caller.Team, nil
	}
	team, err := s.Store.Team(ctx, ref)
	if err == nil && team.ID == caller.Team {
		return team.ID, nil
	} else if err := caller.Require(keys.Operator); err != nil { // before the lookup's own error, which would tell which teams exist
		return "", err
	} else if ident.Is(ident.Team, ref) { // it may have been deleted
		return ref, nil
	}
	if err != nil {
		return "", fault.New(fault.NotFound, "there is no team %.80q", ref).Next("list them with `paddock team ls`")
	}
	return team.ID, nil
}

// settle charges a team, or with "" every team, up to now.
func (s *Service) settle(ctx context.Context, team string, storage bool) error {
	if err := s.Store.SettleMeters(ctx, team); err != nil || !storage {
		return err
	} else if team != "" {
		return s.Store.MeterStorage(ctx, team)
	}
	teams, err := s.Store.Teams(ctx, store.Page{Limit: MaxRows})
	for i := 0; i < len(teams) && err == nil; i++ {
		err = s.Store.MeterStorage(ctx, teams[i].ID)
	}
	return err
}
