package database

import "context"

// TokenGrant records that an API key has been given a scoped token for a sandbox.
// The token itself is derived when it is needed, and is never stored.
type TokenGrant struct{ Sandbox, Key string }

func scanTokenGrant(scan row) (*TokenGrant, error) {
	var g TokenGrant
	err := scan(&g.Sandbox, &g.Key)
	return &g, err
}

// AddTokenGrant adds a grant unless it is already recorded.
// It does not wait for the disk, because a client that reconnects after a crash adds its grant again.
func (db *DB) AddTokenGrant(ctx context.Context, g TokenGrant) error {
	return db.exec(ctx, writeOptions{mode: unsynced},
		`INSERT INTO passes (sandbox_id, key_id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, g.Sandbox, g.Key)
}

// TokenGrants lists the grants for a sandbox, even if the sandbox has been deleted.
func (db *DB) TokenGrants(ctx context.Context, sandboxID string) ([]*TokenGrant, error) {
	return readAll(ctx, db, scanTokenGrant, `SELECT sandbox_id, key_id FROM passes WHERE sandbox_id = $1`, sandboxID)
}

// AllTokenGrants lists the grants for every team's live sandboxes or, if live is false, for the sandboxes that are
// neither live nor deleted.
func (db *DB) AllTokenGrants(ctx context.Context, live bool) ([]*TokenGrant, error) {
	condition := `deleted_at = 0 AND NOT (` + isLive + `)`
	if live {
		condition = isLive
	}
	return readAll(ctx, db, scanTokenGrant,
		`SELECT sandbox_id, passes.key_id FROM sandboxes JOIN passes ON sandbox_id = id WHERE `+condition)
}
