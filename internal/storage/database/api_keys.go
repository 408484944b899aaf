package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

var apiKeysTable = newTable("api_keys", func(k *apikey.Key) []column {
	return []column{
		{"id", &k.ID},
		{"team_id", &k.Team},
		{"name", &k.Name},
		{"hash", &k.Hash},
		{"hint", &k.Hint},
		{"scopes", jsonColumn{&k.Scopes}},
		{"ceilings", jsonColumn{&k.Ceilings}},
		{"isolation", &k.Isolation},
		{"created_at", timeColumn{&k.CreatedAt}},
		{"expires_at", timeColumn{&k.ExpiresAt}},
		{"revoked_at", timeColumn{&k.RevokedAt}},
	}
})

// InsertKey adds an API key. It fails with ErrExists if the ID or the hash is taken.
func (db *DB) InsertKey(ctx context.Context, k *apikey.Key, events ...*audit.Event) error {
	return db.writeForTeam(ctx, k.Team, events, apiKeysTable.insertion(k))
}

// Key finds an API key by ID.
func (db *DB) Key(ctx context.Context, id string) (*apikey.Key, error) {
	return apiKeysTable.find(ctx, db, `id = $1`, id)
}

// KeyByHash finds an API key by the hash of its secret.
func (db *DB) KeyByHash(ctx context.Context, hash string) (*apikey.Key, error) {
	return apiKeysTable.find(ctx, db, `hash = $1`, hash)
}

// Keys lists a team's API keys, including the revoked ones.
func (db *DB) Keys(ctx context.Context, team string, page Page) ([]*apikey.Key, error) {
	return apiKeysTable.list(ctx, db, `team_id = $4 AND`+pageClause, page.args(team)...)
}

// RevokeKey revokes an API key. A key that is already revoked keeps its time of revocation.
func (db *DB) RevokeKey(ctx context.Context, id string, at time.Time, events ...*audit.Event) error {
	return db.exec(ctx, writeOptions{events: events},
		`UPDATE api_keys SET revoked_at = $2 WHERE id = $1 AND revoked_at = 0`, id, micros(at))
}
