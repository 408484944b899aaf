package database

import (
	"context"
	"time"
)

// IdempotentRequest is the record of an idempotency key. It holds nothing of the request or its result.
type IdempotentRequest struct {
	Team, Key   string
	Fingerprint string
	// Seed is what the IDs of new things are derived from.
	Seed      string
	Done      bool
	CreatedAt time.Time
}

// BeginIdempotentRequest records a, or overwrites it with the earlier attempt under its key.
func (s *DB) BeginIdempotentRequest(ctx context.Context, a *IdempotentRequest) error {
	return s.write(ctx, provisional, nil, func(ctx context.Context, tx transaction) error {
		return tx.QueryRowContext(ctx, `INSERT INTO attempts (team_id, key, fingerprint, seed, done, created_at)
			VALUES ($1, $2, $3, $4, FALSE, $5) ON CONFLICT (team_id, key) DO UPDATE SET done = attempts.done
			RETURNING fingerprint, seed, done, created_at`,
			a.Team, a.Key, a.Fingerprint, a.Seed, stamp(a.CreatedAt)).Scan(&a.Fingerprint, &a.Seed, &a.Done, into{&a.CreatedAt})
	}, nil)
}

// FinishIdempotentRequest records that the attempt's work has been done. It waits for the disk only if a retry would go by that.
func (s *DB) FinishIdempotentRequest(ctx context.Context, team, key string, decisive bool) error {
	return s.write(ctx, provisionalIf(!decisive), nil, func(ctx context.Context, tx transaction) error {
		return finishAttempt(ctx, tx, team, key)
	}, nil)
}

func finishAttempt(ctx context.Context, tx transaction, team, key string) error {
	_, err := tx.ExecContext(ctx, `UPDATE attempts SET done = TRUE WHERE team_id = $1 AND key = $2`, team, key)
	return err
}

// Prune drops the attempts and the tombstones from before a time, and the jobs that went with those.
func (s *DB) Prune(ctx context.Context, before time.Time) error {
	for _, statement := range []string{
		`DELETE FROM attempts WHERE created_at < $1`,
		`DELETE FROM sandboxes WHERE deleted_at > 0 AND deleted_at < $1`,
	} {
		if err := s.exec(ctx, nil, nil, statement, stamp(before)); err != nil {
			return err
		}
	}
	// The branches of a fork that a crash cut short.
	const stray = ` FROM volumes WHERE sandbox_id <> '' AND created_at < $1 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.id = sandbox_id)`
	err := s.sweep(ctx, synced, nil, func(ctx context.Context, tx transaction, id string) error {
		_, err := tx.ExecContext(ctx, `DELETE`+stray+` AND id = $2`, stamp(before), id)
		return err
	}, `SELECT team_id, id`+stray, stamp(before))
	if err != nil {
		return err
	}
	return s.forgetJobs(ctx)
}
