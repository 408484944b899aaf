package usage

import (
	"context"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	maxReportRows = 100_000
	// allTeams is the team that a filter names to ask for every team's usage.
	allTeams = "*"
)

// Report is usage with a row for each group, and the sum of the rows.
type Report struct {
	Rows  []*database.UsageRow
	Total metering.Amounts
}

// Report returns usage up to this moment, grouped by sandbox unless groupBy says otherwise. The filter's team defaults
// to the caller's, and an operator may give "*" for every team. The filter's team and sandbox may be names.
func (s *Service) Report(
	ctx context.Context, caller *apikey.Key, filter database.UsageFilter, groupBy []string,
) (*Report, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	for _, group := range groupBy {
		if !slices.Contains(database.UsageGroups, group) {
			return nil, errdefs.New(errdefs.Invalid, "usage cannot be grouped by %.40q", group).
				WithHint("choose from %s", strings.Join(database.UsageGroups, ", "))
		}
	}
	if len(groupBy) == 0 {
		groupBy = []string{"sandbox"}
	}
	filter, err := s.resolveFilter(ctx, caller, filter)
	if err != nil {
		return nil, err
	}

	if err := s.chargeUpToNow(ctx, filter); err != nil {
		return nil, err
	}
	rows, err := s.DB.UsageReport(ctx, filter, groupBy, maxReportRows+1)
	if err != nil {
		return nil, err
	}
	if len(rows) > maxReportRows {
		return nil, errdefs.New(errdefs.TooLarge, "the report has more than %d rows", maxReportRows).
			WithHint("choose a shorter period, or group by fewer fields")
	}

	report := &Report{Rows: rows}
	for _, row := range rows {
		report.Total = report.Total.Plus(row.Amounts)
	}
	return report, nil
}

// resolveFilter checks that the caller may see a filter's team, and replaces the filter's names with IDs.
func (s *Service) resolveFilter(
	ctx context.Context, caller *apikey.Key, filter database.UsageFilter,
) (database.UsageFilter, error) {
	if filter.Team == allTeams {
		if err := caller.Require(apikey.Operator); err != nil {
			return filter, err
		}
		filter.Team = ""
	} else {
		teamID, err := s.visibleTeam(ctx, caller, filter.Team)
		if err != nil {
			return filter, err
		}
		filter.Team = teamID
	}

	// An ID is not looked up, because a deleted sandbox's usage remains.
	if filter.Sandbox != "" && !ids.Valid(filter.Sandbox) {
		box, err := s.Sandboxes.Get(ctx, caller, filter.Sandbox)
		if err != nil {
			return filter, err
		}
		filter.Sandbox = box.ID
	}
	return filter, nil
}

// chargeUpToNow charges for everything that a report with the filter would otherwise miss.
func (s *Service) chargeUpToNow(ctx context.Context, filter database.UsageFilter) error {
	if filter.Team != "" {
		// Traffic and tokens are counted from the gateways' events, and some of those may not have been collected yet.
		s.Log.CatchUp(ctx, filter.Team, filter.Sandbox)
	}
	if err := s.chargeRunningTime(ctx, filter.Team); err != nil {
		return err
	}
	return s.chargeStorage(ctx, filter.Team)
}
