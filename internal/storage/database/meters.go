package database

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Usage is written in the transaction of the step or the event that it comes from, so no crash can lose it or count it twice.

// account is a row of usage.
type account struct {
	team, key, sandbox, model string
	hour                      time.Time
}

func (a account) charge(ctx context.Context, tx transaction, m metering.Amounts) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO usage AS u (team_id, hour, sandbox_id, key_id, model, seconds, cpu, memory, gpu, storage, egress, input, cached, output, cost)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) ON CONFLICT (team_id, hour, sandbox_id, key_id, model) DO UPDATE SET
		seconds = u.seconds + $6, cpu = u.cpu + $7, memory = u.memory + $8, gpu = u.gpu + $9, storage = u.storage + $10, egress = u.egress + $11,
		input = u.input + $12, cached = u.cached + $13, output = u.output + $14, cost = u.cost + $15`,
		a.team, stamp(a.hour), a.sandbox, a.key, a.model, m.Seconds, m.CPU, m.Memory, m.GPU, m.Storage, m.Egress, m.Tokens.Input, m.Tokens.Cached, m.Tokens.Output, m.Cost)
	for _, owner := range []string{a.team, a.key} {
		if err == nil && owner != "" && m.Cost != 0 {
			_, err = tx.ExecContext(ctx, `INSERT INTO spend AS s (owner, day, cost) VALUES ($1, $2, $3) ON CONFLICT (owner, day) DO UPDATE SET cost = s.cost + $3`,
				owner, stamp(a.hour.Truncate(24*time.Hour)), m.Cost)
		}
	}
	return err
}

// meter is the time of a running sandbox that has not been charged yet.
type meter struct {
	account
	metering.Rate

	opened, since time.Time
}

const selectMeters = `SELECT sandbox_id, team_id, key_id, cpus, memory, gpus, cost, opened_at, since FROM meters WHERE `

func scanMeter(rows *sql.Rows) (*meter, error) {
	var m meter
	return &m, rows.Scan(&m.sandbox, &m.team, &m.key, &m.CPUs, &m.Memory, &m.GPUs, &m.Cost, into{&m.opened}, into{&m.since})
}

// settle charges up to a time, hour by hour. What has been charged beyond it is given back.
func (m *meter) settle(ctx context.Context, tx transaction, until time.Time) error {
	if until.Before(m.opened) {
		until = m.opened
	}
	from := m.since
	sign := 1.0
	if until.Before(from) {
		from, until, sign = until, from, -1
	}
	for from.Before(until) {
		m.hour = from.Truncate(time.Hour)
		span := min(until.Sub(from), m.hour.Add(time.Hour).Sub(from))
		if err := m.charge(ctx, tx, m.Over(sign*span.Seconds())); err != nil {
			return err
		}
		from = from.Add(span)
	}
	return nil
}

// meterSandbox has a sandbox's meter run exactly while its record says that it does.
func (s *DB) meterSandbox(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	if box.State == sandbox.Running && !box.Deleted() {
		r := metering.Rate{CPUs: box.Resources.CPUs, Memory: float64(box.Resources.Memory) / metering.GiB}
		if box.GPU != "" {
			r.GPUs = 1
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO meters (sandbox_id, team_id, key_id, cpus, memory, gpus, cost, opened_at, since)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8) ON CONFLICT DO NOTHING`, box.ID, box.Team, box.Key, r.CPUs, r.Memory, r.GPUs, s.Prices.Cost(r.Over(1), ""), stamp(Now()))
		return err
	}
	open, err := query(ctx, tx, scanMeter, selectMeters+`sandbox_id = $1`, box.ID)
	if len(open) == 0 {
		return err
	}
	until := Now()
	if !box.DiedAt.IsZero() && box.DiedAt.Before(until) {
		until = box.DiedAt
	}
	_, err = tx.ExecContext(ctx, `DELETE FROM meters WHERE sandbox_id = $1`, box.ID)
	return errors.Join(err, open[0].settle(ctx, tx, until))
}

// meterTraffic charges for what the gateways' events say they carried.
func (s *DB) meterTraffic(ctx context.Context, tx transaction, events []*audit.Event) error {
	sums := map[account]metering.Amounts{}
	for _, e := range events {
		if d := e.Details; e.Type == audit.NetResponse || e.Type == audit.NetClose {
			a := account{team: e.Team, sandbox: e.Sandbox, model: d.Text("model"), hour: e.Time.UTC().Truncate(time.Hour)}
			sums[a] = sums[a].Plus(metering.Amounts{
				Egress: int64(d.Number("sent") + d.Number("received")),
				Tokens: metering.Tokens{Input: int64(d.Number("input_tokens")), Cached: int64(d.Number("cached_tokens")), Output: int64(d.Number("output_tokens"))},
			})
		}
	}
	for a, m := range sums {
		m.Cost = s.Prices.Cost(m, a.model)
		if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(key_id), '') FROM sandboxes WHERE id = $1`, a.sandbox).Scan(&a.key); err != nil {
			return err
		} else if err := a.charge(ctx, tx, m); err != nil {
			return err
		}
	}
	return nil
}

// FlushMeters brings the usage of a team's running sandboxes, or with "" of every team's, up to now. From then on they run at today's prices.
func (s *DB) FlushMeters(ctx context.Context, team string) error {
	return s.sweep(ctx, unsynced, nil, func(ctx context.Context, tx transaction, id string) error {
		open, err := query(ctx, tx, scanMeter, selectMeters+`sandbox_id = $1`, id)
		if len(open) == 0 {
			return err
		}
		m := open[0]
		now := Now()
		_, err = tx.ExecContext(ctx, `UPDATE meters SET since = $2, cost = $3 WHERE sandbox_id = $1`, id, stamp(now), s.Prices.Cost(m.Over(1), ""))
		return errors.Join(err, m.settle(ctx, tx, now))
	}, `SELECT team_id, sandbox_id FROM meters WHERE $1 IN ('', team_id)`, team)
}

// MeterStorage charges a team for the packs that it has now, from when that was last done or they were made.
func (s *DB) MeterStorage(ctx context.Context, team string) error {
	type stored struct {
		account

		byteMicros float64
	}
	return s.write(ctx, unsynced, of(team), func(ctx context.Context, tx transaction) error {
		now := Now()
		lineages, err := query(ctx, tx, func(rows *sql.Rows) (*stored, error) {
			l := stored{account: account{team: team, hour: now.Truncate(time.Hour)}}
			err := rows.Scan(&l.sandbox, &l.byteMicros)
			l.sandbox = strings.TrimPrefix(l.sandbox, LineagePurpose)
			return &l, err
		}, `SELECT purpose, sum(size * 1.0 * ($2 - CASE WHEN packs.created_at > storage_metered_at THEN packs.created_at ELSE storage_metered_at END))
			FROM teams JOIN sealers ON owner = teams.id JOIN packs ON key_id = sealers.id WHERE teams.id = $1 AND leased_until = 0 AND condemned_at = 0 GROUP BY purpose`, team, stamp(now))
		for i := 0; i < len(lineages) && err == nil; i++ {
			l := lineages[i]
			m := metering.Amounts{Storage: max(lineages[i].byteMicros, 0) / 1e6 / metering.GiB}
			m.Cost = s.Prices.Cost(m, "")
			err = tx.QueryRowContext(ctx, `SELECT coalesce((SELECT key_id FROM sandboxes WHERE lineage = $1 ORDER BY created_at LIMIT 1), '')`, l.sandbox).Scan(&l.key)
			err = errors.Join(err, l.charge(ctx, tx, m))
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE teams SET storage_metered_at = $2 WHERE id = $1`, team, stamp(now))
		}
		return err
	}, nil)
}
