package database

import (
	"context"
	"database/sql"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Quota is that of a team, or of one of its keys.
type Quota struct {
	metering.Quota

	Owner, Team string
}

const selectQuotas = `SELECT owner, team_id, quota FROM quotas`

func scanQuota(rows *sql.Rows) (*Quota, error) {
	var q Quota
	return &q, rows.Scan(&q.Owner, &q.Team, document{&q.Quota})
}

// SaveQuota replaces one. An empty one is none.
func (s *DB) SaveQuota(ctx context.Context, q *Quota, events ...*audit.Event) error {
	if q.Quota == (metering.Quota{Period: q.Period}) {
		return s.exec(ctx, of(q.Team), events, `DELETE FROM quotas WHERE owner = $1`, q.Owner)
	}
	return s.exec(ctx, of(q.Team), events, `INSERT INTO quotas (owner, team_id, quota) VALUES ($1, $2, $3) ON CONFLICT (owner) DO UPDATE SET quota = $3`, q.Owner, q.Team, document{q.Quota})
}

// Quota fails with ErrNotFound if the owner has none.
func (s *DB) Quota(ctx context.Context, owner string) (*Quota, error) {
	return one(ctx, s, scanQuota, selectQuotas+` WHERE owner = $1`, owner)
}

// ActiveQuotas lists those whose owner has a sandbox running.
func (s *DB) ActiveQuotas(ctx context.Context) ([]*Quota, error) {
	return all(ctx, s, scanQuota, selectQuotas+` WHERE owner IN (SELECT team_id FROM meters UNION SELECT key_id FROM meters)`)
}

// QuotaUsed returns how much of a quota is taken at this moment.
func (s *DB) QuotaUsed(ctx context.Context, q *Quota) (used metering.Quota, err error) {
	err = s.read(ctx, func(ctx context.Context) error {
		used, err = q.used(ctx, s.reader, true, true)
		return err
	})
	return used, err
}

// used adds up the parts that are asked for. Each costs a row for every live sandbox of the owner's, and none for any other.
func (q *Quota) used(ctx context.Context, db querier, sandboxes, spend bool) (used metering.Quota, err error) {
	owned := `key_id = $1`
	if q.Owner == q.Team {
		owned = `team_id = $1`
	}
	if sandboxes {
		err = db.QueryRowContext(ctx, `SELECT count(*), coalesce(sum(cpus), 0), coalesce(sum(memory), 0) FROM sandboxes WHERE `+isLive+` AND `+owned, q.Owner).
			Scan(&used.Sandboxes, &used.CPUs, &used.Memory)
	}
	if now := Now(); spend && err == nil {
		err = db.QueryRowContext(ctx, `SELECT (SELECT coalesce(sum(cost), 0) FROM spend WHERE owner = $1 AND day >= $2) +
			(SELECT coalesce(sum(cost * ($3 - CASE WHEN since > $2 THEN since ELSE $2 END)), 0) / 1e6 FROM meters WHERE `+owned+`)`,
			q.Owner, stamp(q.PeriodStart(now)), stamp(now)).Scan(&used.Spend)
	}
	return used, err
}

// CheckQuotas fails with a fault if some more sandboxes like one could not start. Commit has the last word.
func (s *DB) CheckQuotas(ctx context.Context, like *sandbox.Sandbox, more int) error {
	return s.read(ctx, func(ctx context.Context) error { return checkQuotas(ctx, s.reader, like, more) })
}

func checkQuotas(ctx context.Context, db querier, like *sandbox.Sandbox, more int) error {
	quotas, err := query(ctx, db, scanQuota, selectQuotas+` WHERE owner IN ($1, $2)`, like.Team, like.Key)
	for _, q := range quotas {
		used, err := q.used(ctx, db, q.Sandboxes > 0 || q.CPUs > 0 || q.Memory > 0, q.Spend > 0)
		if err != nil {
			return err
		}
		used.Sandboxes = used.Sandboxes + more
		used.CPUs = used.CPUs + float64(more)*like.Resources.CPUs
		used.Memory = used.Memory + int64(more)*like.Resources.Memory
		if err := q.Enforce(q.Owner, used); err != nil {
			return err
		}
	}
	return err
}
