package database

import (
	"context"
	"database/sql"
)

// TokenGrant says that a key has been given a token for a sandbox.
type TokenGrant struct{ Sandbox, Key string }

// AddTokenGrant is harmless on one that is there. It need not be synced: a client that connects again adds it again.
func (s *DB) AddTokenGrant(ctx context.Context, p TokenGrant) error {
	return s.write(ctx, unsynced, nil, func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO passes (sandbox_id, key_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, p.Sandbox, p.Key)
		return err
	}, nil)
}

func scanPass(rows *sql.Rows) (*TokenGrant, error) {
	var p TokenGrant
	return &p, rows.Scan(&p.Sandbox, &p.Key)
}

// TokenGrants lists those of a sandbox, even a deleted one.
func (s *DB) TokenGrants(ctx context.Context, sandbox string) ([]*TokenGrant, error) {
	return all(ctx, s, scanPass, `SELECT sandbox_id, key_id FROM passes WHERE sandbox_id = $1`, sandbox)
}

// AllTokenGrants lists those of every team's sandboxes that run, or else of those that do not.
func (s *DB) AllTokenGrants(ctx context.Context, live bool) ([]*TokenGrant, error) {
	which := `deleted_at = 0 AND NOT (` + isLive + `)`
	if live {
		which = isLive
	}
	return all(ctx, s, scanPass, `SELECT sandbox_id, passes.key_id FROM sandboxes JOIN passes ON sandbox_id = id WHERE `+which)
}
