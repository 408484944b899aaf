package database

import (
	"context"
	"database/sql"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

const (
	selectTeams = `SELECT id, name, created_at, settings FROM teams WHERE `
	selectKeys  = `SELECT id, team_id, name, hash, hint, scopes, created_at, expires_at, revoked_at, ceilings, isolation FROM api_keys WHERE `
)

func scanTeam(rows *sql.Rows) (*apikey.Team, error) {
	var t apikey.Team
	return &t, rows.Scan(&t.ID, &t.Name, into{&t.CreatedAt}, document{&t.Settings})
}

// InsertTeam fails with ErrExists if the ID or name is taken.
func (s *DB) InsertTeam(ctx context.Context, t *apikey.Team, events ...*audit.Event) error {
	return s.exec(ctx, of(t.ID), events, `INSERT INTO teams (id, name, created_at, settings) VALUES ($1, $2, $3, $4)`,
		t.ID, t.Name, stamp(t.CreatedAt), document{t.Settings})
}

// UpdateTeam changes a team's settings, in one step with reading them.
func (s *DB) UpdateTeam(ctx context.Context, id string, change func(*apikey.Settings), events ...*audit.Event) error {
	return s.transact(ctx, of(id), func(ctx context.Context, tx transaction) error {
		return updateTeam(ctx, tx, id, change)
	}, events...)
}

func updateTeam(ctx context.Context, tx transaction, id string, change func(*apikey.Settings)) error {
	var settings apikey.Settings
	if err := tx.QueryRowContext(ctx, `SELECT settings FROM teams WHERE id = $1`, id).Scan(document{&settings}); err != nil {
		return err
	}
	change(&settings)
	return changeOne(ctx, tx, ErrNotFound, `UPDATE teams SET settings = $2 WHERE id = $1`, id, document{settings})
}

// Team finds a team by ID or name.
func (s *DB) Team(ctx context.Context, ref string) (*apikey.Team, error) {
	return one(ctx, s, scanTeam, selectTeams+`id = $1 OR name = $1`, ref)
}

// Teams lists the teams.
func (s *DB) Teams(ctx context.Context, page Page) ([]*apikey.Team, error) {
	return all(ctx, s, scanTeam, selectTeams+pageClause, page.args()...)
}

// DeleteTeam deletes a team with its keys, secrets and webhooks, and the keys
// that its audit content is sealed by. It fails with ErrInUse if the team has a sandbox
// or a snapshot that was asked for, and with ErrHeld under a legal hold.
func (s *DB) DeleteTeam(ctx context.Context, id string, events ...*audit.Event) error {
	return s.transact(ctx, of(id), func(ctx context.Context, tx transaction) error {
		if err := checkHold(ctx, tx, id); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM sealers WHERE owner = $1`, id); err != nil {
			return err
		}
		return changeOne(ctx, tx, ErrInUse, `DELETE FROM teams WHERE id = $1
			AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE team_id = $1 AND deleted_at = 0)
			AND NOT EXISTS (SELECT 1 FROM volumes WHERE team_id = $1) AND NOT EXISTS (SELECT 1 FROM templates WHERE team_id = $1)
			AND NOT EXISTS (SELECT 1 FROM snapshots WHERE team_id = $1 AND removed_at = 0 AND reason = 'requested')`, id)
	}, events...)
}

// isHeld is the condition that a team is under a legal hold. One database reads JSON's true as 1.
const isHeld = `CAST(settings ->> 'legal_hold' AS TEXT) IN ('true', '1')`

func checkHold(ctx context.Context, tx transaction, team string) error {
	var settings apikey.Settings
	err := tx.QueryRowContext(ctx, `SELECT settings FROM teams WHERE id = $1`, team).Scan(document{&settings})
	if err == nil && settings.LegalHold {
		return ErrLegalHold
	}
	return err
}

func scanKey(rows *sql.Rows) (*apikey.Key, error) {
	var k apikey.Key
	return &k, rows.Scan(&k.ID, &k.Team, &k.Name, &k.Hash, &k.Hint, document{&k.Scopes},
		into{&k.CreatedAt}, into{&k.ExpiresAt}, into{&k.RevokedAt}, document{&k.Ceilings}, &k.Isolation)
}

// InsertKey fails with ErrExists if the ID or hash is taken.
func (s *DB) InsertKey(ctx context.Context, k *apikey.Key, events ...*audit.Event) error {
	return s.exec(ctx, of(k.Team), events, `INSERT INTO api_keys (id, team_id, name, hash, hint, scopes, created_at, expires_at, revoked_at, ceilings, isolation)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`,
		k.ID, k.Team, k.Name, k.Hash, k.Hint, document{k.Scopes}, stamp(k.CreatedAt), stamp(k.ExpiresAt), stamp(k.RevokedAt), document{k.Ceilings}, k.Isolation)
}

// Key finds a key by ID.
func (s *DB) Key(ctx context.Context, id string) (*apikey.Key, error) {
	return one(ctx, s, scanKey, selectKeys+`id = $1`, id)
}

// KeyByHash finds the key of a secret.
func (s *DB) KeyByHash(ctx context.Context, hash string) (*apikey.Key, error) {
	return one(ctx, s, scanKey, selectKeys+`hash = $1`, hash)
}

// Keys lists a team's keys, revoked ones too.
func (s *DB) Keys(ctx context.Context, team string, page Page) ([]*apikey.Key, error) {
	return all(ctx, s, scanKey, selectKeys+`team_id = $4 AND`+pageClause, page.args(team)...)
}

// RevokeKey keeps the time of the first revocation.
func (s *DB) RevokeKey(ctx context.Context, id string, at time.Time, events ...*audit.Event) error {
	return s.exec(ctx, nil, events, `UPDATE api_keys SET revoked_at = $2 WHERE id = $1 AND revoked_at = 0`, id, stamp(at))
}
