package database

import (
	"context"
	"time"
)

// IdempotentRequest is the record of an idempotency key. It holds neither the request nor its reply.
type IdempotentRequest struct {
	Team string
	Key  string
	// Fingerprint tells a retry from a different request under the same key.
	Fingerprint string
	// Seed is what the IDs of the things that the request creates are derived from.
	Seed string
	// Done says that the request's work has been done.
	Done      bool
	CreatedAt time.Time
}

// BeginIdempotentRequest records a request. If its key is already recorded, it overwrites r with that record instead.
func (db *DB) BeginIdempotentRequest(ctx context.Context, r *IdempotentRequest) error {
	// The update changes nothing. It is there because RETURNING gives no row after DO NOTHING.
	const upsert = `INSERT INTO attempts (team_id, key, fingerprint, seed, done, created_at)
		VALUES ($1, $2, $3, $4, FALSE, $5) ON CONFLICT (team_id, key) DO UPDATE SET done = attempts.done
		RETURNING fingerprint, seed, done, created_at`
	return db.write(ctx, writeOptions{mode: provisional}, func(ctx context.Context, tx transaction) error {
		scan := queryRow(ctx, tx, upsert, r.Team, r.Key, r.Fingerprint, r.Seed, micros(r.CreatedAt))
		return scan(&r.Fingerprint, &r.Seed, &r.Done, timeColumn{&r.CreatedAt})
	})
}

// FinishIdempotentRequest records that a request's work has been done. Set durable if a retry would rely on this record
// to avoid doing the work twice.
func (db *DB) FinishIdempotentRequest(ctx context.Context, team, key string, durable bool) error {
	options := writeOptions{mode: provisional}
	if durable {
		options.mode = synced
	}
	return db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		return finishIdempotentRequest(ctx, tx, team, key)
	})
}

func finishIdempotentRequest(ctx context.Context, tx transaction, team, key string) error {
	return exec(ctx, tx, `UPDATE attempts SET done = TRUE WHERE team_id = $1 AND key = $2`, team, key)
}
