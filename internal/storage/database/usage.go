package database

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/metering"
)

// amountColumns are the columns of the usage table that are added up.
func amountColumns(a *metering.Amounts) []column {
	return []column{
		{"seconds", &a.Seconds},
		{"cpu", &a.CPU},
		{"memory", &a.Memory},
		{"gpu", &a.GPU},
		{"storage", &a.Storage},
		{"egress", &a.Egress},
		{"input", &a.Tokens.Input},
		{"cached", &a.Tokens.Cached},
		{"output", &a.Tokens.Output},
		{"cost", &a.Cost},
	}
}

// forEachAmount formats the name of each of the amountColumns, and joins the results with commas.
func forEachAmount(format string) string {
	var parts []string
	for _, c := range amountColumns(&metering.Amounts{}) {
		parts = append(parts, fmt.Sprintf(format, c.name))
	}
	return strings.Join(parts, ", ")
}

// amountSums selects the total of each of the amountColumns, from a table with the alias u.
var amountSums = forEachAmount(`coalesce(sum(u.%[1]s), 0) AS total_%[1]s`)

// amountsAnd returns the destinations for amountSums, followed by those for further columns.
func amountsAnd(a *metering.Amounts, more ...any) []any {
	return append(columnValues(amountColumns(a)), more...)
}

// UsageFilter selects usage. An empty field matches all usage.
type UsageFilter struct {
	Team, Key, Sandbox string
	// Usage is stored by the hour. An hour matches if any part of it is at or after Since and before Until.
	Since, Until time.Time
}

// UsageGroups are the dimensions by which a report can group usage.
var UsageGroups = []string{"team", "key", "sandbox", "model", "day", "hour"}

// UsageRow is the usage of one group. Only the fields of the report's dimensions are set.
type UsageRow struct {
	metering.Amounts

	Team, TeamName       string
	Key, KeyName         string
	Sandbox, SandboxName string
	Model                string
	// Start is the start of the day or the hour.
	Start time.Time
}

// UsageReport adds up the usage that has been charged, grouped by some of UsageGroups.
// The rows are ordered by time, and then with the highest cost first.
func (db *DB) UsageReport(ctx context.Context, f UsageFilter, groupBy []string, limit int) ([]*UsageRow, error) {
	args := params{limit}
	where := conditions{`hour >= ` + args.add(micros(f.Since.Truncate(time.Hour)))}
	if !f.Until.IsZero() {
		where.add(`hour < ` + args.add(micros(f.Until)))
	}
	if f.Team != "" {
		where.add(`team_id = ` + args.add(f.Team))
	}
	if f.Key != "" {
		where.add(`key_id = ` + args.add(f.Key))
	}
	if f.Sandbox != "" {
		where.add(`sandbox_id = ` + args.add(f.Sandbox))
	}

	statement := `SELECT ` + amountSums + `, by_team, by_key, by_sandbox, by_model, by_start,
		coalesce((SELECT name FROM teams WHERE id = by_team), ''),
		coalesce((SELECT name FROM api_keys WHERE id = by_key), ''),
		coalesce((SELECT name FROM sandboxes WHERE id = by_sandbox), '')
		FROM (SELECT *, ` + groupingColumns(groupBy) + ` FROM usage WHERE ` + where.sql() + `) AS u
		GROUP BY by_team, by_key, by_sandbox, by_model, by_start
		ORDER BY by_start, total_cost DESC, total_seconds DESC, by_team, by_key, by_sandbox, by_model LIMIT $1`
	scanRow := func(scan row) (*UsageRow, error) {
		var r UsageRow
		err := scan(amountsAnd(&r.Amounts, &r.Team, &r.Key, &r.Sandbox, &r.Model, timeColumn{&r.Start},
			&r.TeamName, &r.KeyName, &r.SandboxName)...)
		return &r, err
	}
	return readAll(ctx, db, scanRow, statement, args...)
}

// groupingColumns selects a column for every dimension, which is a constant unless the report groups by it.
func groupingColumns(groupBy []string) string {
	dimension := func(name, source string) string {
		if !slices.Contains(groupBy, name) {
			source = `''`
		}
		return source + ` AS by_` + name
	}

	start := `0`
	switch {
	case slices.Contains(groupBy, "hour"):
		start = `hour`
	case slices.Contains(groupBy, "day"):
		start = `hour - hour % 86400000000` // That is the number of microseconds in a day.
	}
	return strings.Join([]string{
		dimension("team", "team_id"),
		dimension("key", "key_id"),
		dimension("sandbox", "sandbox_id"),
		dimension("model", "model"),
		start + ` AS by_start`,
	}, ", ")
}

// SandboxUsage returns all that a sandbox has used so far, including the running time that has not been charged yet.
func (db *DB) SandboxUsage(ctx context.Context, sandboxID string) (metering.Amounts, error) {
	// Both tables are read in one statement, so that a flush of the meter cannot come between the two reads.
	statement := `SELECT total.*,
		coalesce(cpus, 0), coalesce(memory, 0), coalesce(gpus, 0), coalesce(cost, 0), coalesce(since, 0)
		FROM (SELECT ` + amountSums + ` FROM usage AS u WHERE sandbox_id = $1) AS total
		LEFT JOIN meters ON sandbox_id = $1`
	var used metering.Amounts
	var rate metering.Rate
	var chargedUntil time.Time
	dest := amountsAnd(&used, &rate.CPUs, &rate.Memory, &rate.GPUs, &rate.Cost, timeColumn{&chargedUntil})
	if err := db.readRow(ctx, statement, sandboxID)(dest...); err != nil {
		return metering.Amounts{}, err
	}

	if chargedUntil.IsZero() {
		return used, nil
	}
	return used.Plus(rate.Over(time.Since(chargedUntil).Seconds())), nil
}
