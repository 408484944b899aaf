package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Quota is the quota of a team, or of one of the team's API keys.
type Quota struct {
	metering.Quota

	// Owner is the ID of the team or of the API key.
	Owner string
	Team  string
}

var quotasTable = newTable("quotas", func(q *Quota) []column {
	return []column{
		{"owner", &q.Owner},
		{"team_id", &q.Team},
		{"quota", jsonColumn{&q.Quota}},
	}
})

// SaveQuota replaces an owner's quota. A quota that limits nothing is deleted.
func (db *DB) SaveQuota(ctx context.Context, q *Quota, events ...*audit.Event) error {
	if q.Quota == (metering.Quota{Period: q.Period}) {
		return db.writeForTeam(ctx, q.Team, events, statementFunc(`DELETE FROM quotas WHERE owner = $1`, q.Owner))
	}
	const upsert = `INSERT INTO quotas (owner, team_id, quota) VALUES ($1, $2, $3)
		ON CONFLICT (owner) DO UPDATE SET quota = $3`
	return db.writeForTeam(ctx, q.Team, events, statementFunc(upsert, q.Owner, q.Team, jsonColumn{q.Quota}))
}

// Quota finds an owner's quota. It fails with ErrNotFound if the owner has none.
func (db *DB) Quota(ctx context.Context, owner string) (*Quota, error) {
	return quotasTable.find(ctx, db, `owner = $1`, owner)
}

// ActiveQuotas lists the quotas whose owners have a running sandbox.
func (db *DB) ActiveQuotas(ctx context.Context) ([]*Quota, error) {
	return quotasTable.list(ctx, db, `owner IN (SELECT team_id FROM meters UNION SELECT key_id FROM meters)`)
}

// QuotaUsed returns how much of a quota is in use at this moment.
func (db *DB) QuotaUsed(ctx context.Context, q *Quota) (used metering.Quota, err error) {
	err = db.read(ctx, func(ctx context.Context) error {
		if err := q.readLiveResources(ctx, db.reader, &used); err != nil {
			return err
		}
		return q.readSpend(ctx, db.reader, &used)
	})
	return used, err
}

// CheckQuotas fails with an errdefs.Error if starting count more sandboxes like sb would exceed a quota.
// The answer is only advice, since it takes no lock. Commit checks again.
func (db *DB) CheckQuotas(ctx context.Context, sb *sandbox.Sandbox, count int) error {
	return db.read(ctx, func(ctx context.Context) error { return checkQuotas(ctx, db.reader, sb, count) })
}

func checkQuotas(ctx context.Context, source querier, sb *sandbox.Sandbox, count int) error {
	quotas, err := quotasTable.query(ctx, source, `owner IN ($1, $2)`, sb.Team, sb.Key)
	if err != nil {
		return err
	}

	for _, q := range quotas {
		// Each read visits a row for every live sandbox of the owner, so it is made only if the quota needs it.
		var used metering.Quota
		if q.Sandboxes > 0 || q.CPUs > 0 || q.Memory > 0 {
			if err := q.readLiveResources(ctx, source, &used); err != nil {
				return err
			}
		}
		if q.Spend > 0 {
			if err := q.readSpend(ctx, source, &used); err != nil {
				return err
			}
		}

		used.Sandboxes += count
		used.CPUs += float64(count) * sb.Resources.CPUs
		used.Memory += int64(count) * sb.Resources.Memory
		if err := q.Enforce(q.Owner, used); err != nil {
			return err
		}
	}
	return nil
}

// ownerColumn is the column of the sandboxes and meters tables that has the quota's owner.
func (q *Quota) ownerColumn() string {
	if q.Owner == q.Team {
		return "team_id"
	}
	return "key_id"
}

func (q *Quota) readLiveResources(ctx context.Context, source querier, used *metering.Quota) error {
	statement := `SELECT count(*), coalesce(sum(cpus), 0), coalesce(sum(memory), 0) FROM sandboxes
		WHERE ` + isLive + ` AND ` + q.ownerColumn() + ` = $1`
	return queryRow(ctx, source, statement, q.Owner)(&used.Sandboxes, &used.CPUs, &used.Memory)
}

// readSpend adds up what has been charged in the quota's period, and what the open meters have run up since.
func (q *Quota) readSpend(ctx context.Context, source querier, used *metering.Quota) error {
	statement := `SELECT (SELECT coalesce(sum(cost), 0) FROM spend WHERE owner = $1 AND day >= $2) +
		(SELECT coalesce(sum(cost * ($3 - CASE WHEN since > $2 THEN since ELSE $2 END)), 0) / 1e6
			FROM meters WHERE ` + q.ownerColumn() + ` = $1)`
	now := Now()
	return queryRow(ctx, source, statement, q.Owner, micros(q.PeriodStart(now)), micros(now))(&used.Spend)
}
