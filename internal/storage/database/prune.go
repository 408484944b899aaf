package database

import (
	"context"
	"time"
)

// Prune deletes the idempotency keys, the sandboxes' tombstones and the finished commands that are older than a time,
// and then the commands, volumes and jobs that belong to no sandbox any more.
func (db *DB) Prune(ctx context.Context, before time.Time) error {
	for _, statement := range []string{
		`DELETE FROM attempts WHERE created_at < $1`,
		`DELETE FROM sandboxes WHERE deleted_at > 0 AND deleted_at < $1`,
		`DELETE FROM commands WHERE ended_at > 0 AND ended_at < $1`,
		`DELETE FROM commands WHERE ended_at = 0 AND started_at < $1
			AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sandbox_id)`,
	} {
		if err := db.exec(ctx, writeOptions{}, statement, micros(before)); err != nil {
			return err
		}
	}

	if err := db.pruneVolumeBranches(ctx, before); err != nil {
		return err
	}
	return db.pruneJobs(ctx)
}

// pruneVolumeBranches deletes the branches of forks that a crash interrupted before their sandboxes were recorded.
func (db *DB) pruneVolumeBranches(ctx context.Context, before time.Time) error {
	const orphaned = ` FROM volumes WHERE sandbox_id <> '' AND created_at < $1
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sandbox_id)`
	return db.runSweep(ctx, sweep{
		candidates: `SELECT team_id, id` + orphaned,
		args:       []any{micros(before)},
		change: func(ctx context.Context, tx transaction, id string) error {
			return exec(ctx, tx, `DELETE`+orphaned+` AND id = $2`, micros(before), id)
		},
	})
}

// pruneJobs deletes the finished jobs whose lineage has no sandbox left, unless their team is under a legal hold.
func (db *DB) pruneJobs(ctx context.Context) error {
	const orphaned = ` lineage <> '' AND ended_at > 0
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.lineage = jobs.lineage)
		AND team_id NOT IN (SELECT id FROM teams WHERE ` + hasLegalHold + `)`
	return db.runSweep(ctx, sweep{
		candidates: `SELECT team_id, id FROM jobs WHERE` + orphaned,
		change: func(ctx context.Context, tx transaction, id string) error {
			return exec(ctx, tx, `DELETE FROM jobs WHERE id = $1 AND`+orphaned, id)
		},
	})
}
