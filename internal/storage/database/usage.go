package database

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/metering"
)

const sums = `coalesce(sum(seconds), 0), coalesce(sum(cpu), 0), coalesce(sum(u.memory), 0), coalesce(sum(gpu), 0), coalesce(sum(storage), 0), coalesce(sum(egress), 0),
	coalesce(sum(input), 0), coalesce(sum(cached), 0), coalesce(sum(output), 0), coalesce(sum(u.cost), 0)`

func sumsInto(m *metering.Amounts, more ...any) []any {
	return append([]any{&m.Seconds, &m.CPU, &m.Memory, &m.GPU, &m.Storage, &m.Egress, &m.Tokens.Input, &m.Tokens.Cached, &m.Tokens.Output, &m.Cost}, more...)
}

// UsageFilter selects usage. Empty fields select all.
type UsageFilter struct {
	Team, Key, Sandbox string
	// An hour counts if any of it is from Since on and before Until.
	Since, Until time.Time
}

// UsageGroups are what usage can be grouped by.
var UsageGroups = []string{"team", "key", "sandbox", "model", "day", "hour"}

// UsageRow is what one group has used. Only the fields that it was grouped by are set.
type UsageRow struct {
	metering.Amounts

	Team, TeamName, Key, KeyName, Sandbox, SandboxName, Model string
	Start                                                     time.Time
}

// UsageReport sums what has been charged, oldest and then dearest first.
func (s *DB) UsageReport(ctx context.Context, f UsageFilter, by []string, limit int) ([]*UsageRow, error) {
	column := func(group, expression, otherwise string) string {
		if slices.Contains(by, group) {
			return expression
		}
		return otherwise
	}
	where := `hour >= $1`
	args := []any{stamp(f.Since.Truncate(time.Hour)), limit}
	for _, c := range []struct {
		set    bool
		clause string
		value  any
	}{{f.Team != "", "team_id =", f.Team}, {f.Key != "", "key_id =", f.Key}, {f.Sandbox != "", "sandbox_id =", f.Sandbox}, {!f.Until.IsZero(), "hour <", stamp(f.Until)}} {
		if c.set {
			args = append(args, c.value)
			where += fmt.Sprintf(" AND %s $%d", c.clause, len(args))
		}
	}
	return all(ctx, s, func(rows *sql.Rows) (*UsageRow, error) {
		var r UsageRow
		return &r, rows.Scan(sumsInto(&r.Amounts, &r.Team, &r.Key, &r.Sandbox, &r.Model, into{&r.Start}, &r.TeamName, &r.KeyName, &r.SandboxName)...)
	}, fmt.Sprintf(`SELECT %s, by_team, by_key, by_sandbox, by_model, by_start, coalesce((SELECT name FROM teams WHERE id = by_team), ''),
		coalesce((SELECT name FROM api_keys WHERE id = by_key), ''), coalesce((SELECT name FROM sandboxes WHERE id = by_sandbox), '')
		FROM (SELECT *, %s AS by_team, %s AS by_key, %s AS by_sandbox, %s AS by_model, %s AS by_start FROM usage WHERE %s) AS u
		GROUP BY by_team, by_key, by_sandbox, by_model, by_start ORDER BY by_start, 10 DESC, 1 DESC, by_team, by_key, by_sandbox, by_model LIMIT $2`,
		sums, column("team", "team_id", "''"), column("key", "key_id", "''"), column("sandbox", "sandbox_id", "''"), column("model", "model", "''"),
		column("hour", "hour", column("day", "hour - hour % 86400000000", "0")), where), args...)
}

// SandboxUsage returns all that a sandbox has used up to this moment.
func (s *DB) SandboxUsage(ctx context.Context, sandbox string) (used metering.Amounts, err error) {
	var open meter
	// One statement, so that a settlement cannot come between the two tables.
	err = s.row(ctx, `SELECT total.*, coalesce(cpus, 0), coalesce(memory, 0), coalesce(gpus, 0), coalesce(cost, 0), coalesce(since, 0)
		FROM (SELECT `+sums+` FROM usage AS u WHERE sandbox_id = $1) AS total LEFT JOIN meters ON sandbox_id = $1`, sandbox).
		Scan(sumsInto(&used, &open.CPUs, &open.Memory, &open.GPUs, &open.Cost, into{&open.since})...)
	if !open.since.IsZero() {
		used = used.Plus(open.Over(time.Since(open.since).Seconds()))
	}
	return used, err
}
