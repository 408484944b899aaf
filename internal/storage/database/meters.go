package database

import (
	"context"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Usage is charged in the same transaction as the state change or the event that it follows from, so a crash can
// neither lose it nor count it twice.

// account identifies a row of the usage table.
type account struct {
	team, key, sandbox, model string
	hour                      time.Time
}

// charge adds amounts to an account, and their cost to the spend of the account's team and API key.
func charge(ctx context.Context, tx transaction, a account, amounts metering.Amounts) error {
	columns := append(amountColumns(&amounts),
		column{"team_id", a.team},
		column{"hour", micros(a.hour)},
		column{"sandbox_id", a.sandbox},
		column{"key_id", a.key},
		column{"model", a.model},
	)
	if err := exec(ctx, tx, insertStatement("usage", columns)+addOnConflict, columnValues(columns)...); err != nil {
		return err
	}
	if amounts.Cost == 0 {
		return nil
	}

	const addSpend = `INSERT INTO spend AS s (owner, day, cost) VALUES ($1, $2, $3)
		ON CONFLICT (owner, day) DO UPDATE SET cost = s.cost + $3`
	day := micros(a.hour.Truncate(24 * time.Hour))
	for _, owner := range []string{a.team, a.key} {
		if owner == "" {
			continue
		}
		if err := exec(ctx, tx, addSpend, owner, day, amounts.Cost); err != nil {
			return err
		}
	}
	return nil
}

// addOnConflict makes an insert into the usage table add its amounts to the account's row if there is one.
var addOnConflict = ` ON CONFLICT (team_id, hour, sandbox_id, key_id, model) DO UPDATE SET ` +
	forEachAmount(`%[1]s = usage.%[1]s + excluded.%[1]s`)

// meter tracks the running time of one sandbox that has not been charged yet.
type meter struct {
	team, key, sandbox string
	rate               metering.Rate
	openedAt           time.Time
	chargedUntil       time.Time
}

var metersTable = newTable("meters", func(m *meter) []column {
	return []column{
		{"sandbox_id", &m.sandbox},
		{"team_id", &m.team},
		{"key_id", &m.key},
		{"cpus", &m.rate.CPUs},
		{"memory", &m.rate.Memory},
		{"gpus", &m.rate.GPUs},
		{"cost", &m.rate.Cost},
		{"opened_at", timeColumn{&m.openedAt}},
		{"since", timeColumn{&m.chargedUntil}},
	}
})

// chargeUntil charges the meter's time up to end, hour by hour. Time that was charged beyond end is refunded.
func (m *meter) chargeUntil(ctx context.Context, tx transaction, end time.Time) error {
	if end.Before(m.openedAt) {
		end = m.openedAt
	}
	start := m.chargedUntil
	sign := 1.0
	if end.Before(start) {
		start, end = end, start
		sign = -1
	}

	for start.Before(end) {
		hour := start.Truncate(time.Hour)
		span := min(end.Sub(start), hour.Add(time.Hour).Sub(start))
		a := account{team: m.team, key: m.key, sandbox: m.sandbox, hour: hour}
		if err := charge(ctx, tx, a, m.rate.Over(sign*span.Seconds())); err != nil {
			return err
		}
		start = start.Add(span)
	}
	return nil
}

// updateMeter makes a sandbox's meter run exactly while the sandbox's record says that it is running.
func (db *DB) updateMeter(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	if sb.State == sandbox.Running && !sb.Deleted() {
		return db.openMeter(ctx, tx, sb)
	}
	return closeMeter(ctx, tx, sb)
}

// openMeter does nothing if the sandbox already has a meter.
func (db *DB) openMeter(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	rate := metering.Rate{CPUs: sb.Resources.CPUs, Memory: float64(sb.Resources.Memory) / metering.GiB}
	if sb.GPU != "" {
		rate.GPUs = 1
	}
	rate.Cost = db.costPerSecond(rate)

	now := Now()
	m := &meter{team: sb.Team, key: sb.Key, sandbox: sb.ID, rate: rate, openedAt: now, chargedUntil: now}
	columns := metersTable.columns(m)
	return exec(ctx, tx, insertStatement("meters", columns)+` ON CONFLICT DO NOTHING`, columnValues(columns)...)
}

func closeMeter(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	meters, err := metersTable.query(ctx, tx, `sandbox_id = $1`, sb.ID)
	if err != nil || len(meters) == 0 {
		return err
	}

	end := Now()
	if !sb.DiedAt.IsZero() && sb.DiedAt.Before(end) {
		end = sb.DiedAt
	}
	if err := exec(ctx, tx, `DELETE FROM meters WHERE sandbox_id = $1`, sb.ID); err != nil {
		return err
	}
	return meters[0].chargeUntil(ctx, tx, end)
}

func (db *DB) costPerSecond(rate metering.Rate) float64 { return db.Prices.Cost(rate.Over(1), "") }

// FlushMeters charges a team's running sandboxes, or every team's if team is empty, for their time so far.
// From then on they are charged at the current prices.
func (db *DB) FlushMeters(ctx context.Context, team string) error {
	return db.runSweep(ctx, sweep{
		mode:       unsynced,
		candidates: `SELECT team_id, sandbox_id FROM meters WHERE $1 IN ('', team_id)`,
		args:       []any{team},
		change:     db.flushMeter,
	})
}

func (db *DB) flushMeter(ctx context.Context, tx transaction, sandboxID string) error {
	meters, err := metersTable.query(ctx, tx, `sandbox_id = $1`, sandboxID)
	if err != nil || len(meters) == 0 {
		return err
	}

	m := meters[0]
	now := Now()
	const restart = `UPDATE meters SET since = $2, cost = $3 WHERE sandbox_id = $1`
	if err := exec(ctx, tx, restart, sandboxID, micros(now), db.costPerSecond(m.rate)); err != nil {
		return err
	}
	return m.chargeUntil(ctx, tx, now)
}

// meterTraffic charges for the bytes and the model tokens that the gateways' events report.
func (db *DB) meterTraffic(ctx context.Context, tx transaction, events []*audit.Event) error {
	totals := map[account]metering.Amounts{}
	for _, e := range events {
		if e.Type != audit.NetResponse && e.Type != audit.NetClose {
			continue
		}
		a := account{
			team:    e.Team,
			sandbox: e.Sandbox,
			model:   e.Details.Text("model"),
			hour:    e.Time.UTC().Truncate(time.Hour),
		}
		totals[a] = totals[a].Plus(trafficOf(e.Details))
	}

	for a, amounts := range totals {
		amounts.Cost = db.Prices.Cost(amounts, a.model)
		const payingKey = `SELECT coalesce(max(key_id), '') FROM sandboxes WHERE id = $1`
		if err := queryRow(ctx, tx, payingKey, a.sandbox)(&a.key); err != nil {
			return err
		}
		if err := charge(ctx, tx, a, amounts); err != nil {
			return err
		}
	}
	return nil
}

func trafficOf(details audit.Details) metering.Amounts {
	return metering.Amounts{
		Egress: int64(details.Number("sent") + details.Number("received")),
		Tokens: metering.Tokens{
			Input:  int64(details.Number("input_tokens")),
			Cached: int64(details.Number("cached_tokens")),
			Output: int64(details.Number("output_tokens")),
		},
	}
}

// MeterStorage charges a team for the packs that it has now, for the time since the last call or since each pack was
// created. A lineage's storage is charged to its first sandbox, and to the API key of its oldest recorded sandbox.
func (db *DB) MeterStorage(ctx context.Context, team string) error {
	options := writeOptions{mode: unsynced, locks: teamLocks(team)}
	return db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		now := Now()
		lineages, err := unchargedStorage(ctx, tx, team, now)
		if err != nil {
			return err
		}

		for _, lineage := range lineages {
			a := account{team: team, sandbox: lineage.id, hour: now.Truncate(time.Hour)}
			const payingKey = `SELECT coalesce(
				(SELECT key_id FROM sandboxes WHERE lineage = $1 ORDER BY created_at LIMIT 1), '')`
			if err := queryRow(ctx, tx, payingKey, lineage.id)(&a.key); err != nil {
				return err
			}

			amounts := metering.Amounts{Storage: max(lineage.byteMicroseconds, 0) / 1e6 / metering.GiB}
			amounts.Cost = db.Prices.Cost(amounts, "")
			if err := charge(ctx, tx, a, amounts); err != nil {
				return err
			}
		}
		return exec(ctx, tx, `UPDATE teams SET storage_metered_at = $2 WHERE id = $1`, team, micros(now))
	})
}

type lineageStorage struct {
	id               string
	byteMicroseconds float64
}

func unchargedStorage(ctx context.Context, tx transaction, team string, now time.Time) ([]*lineageStorage, error) {
	const (
		chargedUntil = `CASE WHEN packs.created_at > storage_metered_at THEN packs.created_at ELSE storage_metered_at END`
		statement    = `SELECT purpose, sum(size * 1.0 * ($2 - ` + chargedUntil + `))
			FROM teams JOIN sealers ON owner = teams.id JOIN packs ON key_id = sealers.id
			WHERE teams.id = $1 AND ` + isCommitted + ` GROUP BY purpose`
	)
	scanLineage := func(scan row) (*lineageStorage, error) {
		var purpose string
		var storage lineageStorage
		err := scan(&purpose, &storage.byteMicroseconds)
		storage.id = strings.TrimPrefix(purpose, LineagePurpose)
		return &storage, err
	}
	return query(ctx, tx, scanLineage, statement, team, micros(now))
}
