// Package usage reports what has been metered, and holds teams and keys to their quotas. The store does the counting, in the writes of what is counted.
package usage

import (
	"context"
	"slices"
	"strings"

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

// MaxRows bounds a report.
const MaxRows = 100_000

// Store is what the service needs of the database.
type Store interface {
	FlushMeters(ctx context.Context, team string) error
	MeterStorage(ctx context.Context, team string) error
	UsageReport(ctx context.Context, f database.UsageFilter, by []string, limit int) ([]*database.UsageRow, error)
	SaveQuota(ctx context.Context, q *database.Quota, events ...*audit.Event) error
	Quota(ctx context.Context, owner string) (*database.Quota, error)
	ActiveQuotas(ctx context.Context) ([]*database.Quota, error)
	QuotaUsed(ctx context.Context, q *database.Quota) (metering.Quota, error)
	Teams(ctx context.Context, page database.Page) ([]*apikey.Team, error)
	Team(ctx context.Context, ref string) (*apikey.Team, error)
	Key(ctx context.Context, id string) (*apikey.Key, error)
}

// Service holds the use cases of usage and quotas.
type Service struct {
	DB        Store
	Sandboxes *sandboxes.Service
	Lifecycle *lifecycle.Service
	Log       *auditlog.Service
	Prices    metering.Prices
}

// Report is some usage in groups, and its sum.
type Report struct {
	Rows  []*database.UsageRow
	Total metering.Amounts
}

// Report describes usage up to this moment. The filter's team is the caller's if empty, and every team if "*". Its sandbox may be a name.
func (s *Service) Report(ctx context.Context, caller *apikey.Key, f database.UsageFilter, by []string) (_ *Report, err error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	for _, group := range by {
		if !slices.Contains(database.UsageGroups, group) {
			return nil, errdefs.New(errdefs.Invalid, "usage cannot be grouped by %.40q", group).WithHint("choose from %s", strings.Join(database.UsageGroups, ", "))
		}
	}
	if len(by) == 0 {
		by = []string{"sandbox"}
	}
	if f.Team == "*" {
		f.Team, err = "", caller.Require(apikey.Operator)
	} else {
		f.Team, err = s.team(ctx, caller, f.Team)
	}
	if err != nil {
		return nil, err
	} else if f.Sandbox != "" && !ids.Valid(f.Sandbox) {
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
	r.Rows, err = s.DB.UsageReport(ctx, f, by, MaxRows+1)
	if len(r.Rows) > MaxRows {
		return nil, errdefs.New(errdefs.TooLarge, "the report has over %d rows", MaxRows).WithHint("take a shorter time, or group it by less")
	}
	for _, row := range r.Rows {
		r.Total = r.Total.Plus(row.Amounts)
	}
	return r, err
}

// team returns the ID of one that the caller may see, by default its own.
func (s *Service) team(ctx context.Context, caller *apikey.Key, ref string) (string, error) {
	if ref == "" {
		return caller.Team, nil
	}
	team, err := s.DB.Team(ctx, ref)
	if err == nil && team.ID == caller.Team {
		return team.ID, nil
	} else if err := caller.Require(apikey.Operator); err != nil { // before the lookup's own error, which would tell which teams exist
		return "", err
	} else if ids.Is(ids.Team, ref) { // it may have been deleted
		return ref, nil
	}
	if err != nil {
		return "", errdefs.New(errdefs.NotFound, "there is no team %.80q", ref).WithHint("list them with `paddock team ls`")
	}
	return team.ID, nil
}

// settle charges a team, or with "" every team, up to now.
func (s *Service) settle(ctx context.Context, team string, storage bool) error {
	if err := s.DB.FlushMeters(ctx, team); err != nil || !storage {
		return err
	} else if team != "" {
		return s.DB.MeterStorage(ctx, team)
	}
	teams, err := s.DB.Teams(ctx, database.Page{Limit: MaxRows})
	for i := 0; i < len(teams) && err == nil; i++ {
		err = s.DB.MeterStorage(ctx, teams[i].ID)
	}
	return err
}
