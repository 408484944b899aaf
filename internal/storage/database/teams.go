package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

var teamsTable = newTable("teams", func(t *apikey.Team) []column {
	return []column{
		{"id", &t.ID},
		{"name", &t.Name},
		{"created_at", timeColumn{&t.CreatedAt}},
		{"settings", jsonColumn{&t.Settings}},
	}
})

// hasLegalHold is a condition on the teams table. SQLite reads JSON's true as 1.
const hasLegalHold = `CAST(settings ->> 'legal_hold' AS TEXT) IN ('true', '1')`

// InsertTeam adds a team. It fails with ErrExists if the ID or the name is taken.
func (db *DB) InsertTeam(ctx context.Context, t *apikey.Team, events ...*audit.Event) error {
	return db.writeForTeam(ctx, t.ID, events, teamsTable.insertion(t))
}

// Team finds a team by ID or name.
func (db *DB) Team(ctx context.Context, ref string) (*apikey.Team, error) {
	return teamsTable.find(ctx, db, `id = $1 OR name = $1`, ref)
}

// Teams lists the teams.
func (db *DB) Teams(ctx context.Context, page Page) ([]*apikey.Team, error) {
	return teamsTable.list(ctx, db, pageClause, page.args()...)
}

// UpdateTeam reads a team's settings, applies change to them and writes them back, atomically.
func (db *DB) UpdateTeam(ctx context.Context, id string, change func(*apikey.Settings), events ...*audit.Event) error {
	return db.writeForTeam(ctx, id, events, func(ctx context.Context, tx transaction) error {
		return updateTeam(ctx, tx, id, change)
	})
}

func updateTeam(ctx context.Context, tx transaction, id string, change func(*apikey.Settings)) error {
	settings, err := teamSettings(ctx, tx, id)
	if err != nil {
		return err
	}
	change(&settings)
	return execOne(ctx, tx, ErrNotFound, `UPDATE teams SET settings = $2 WHERE id = $1`, id, jsonColumn{settings})
}

// DeleteTeam deletes a team with its API keys, secrets, webhooks and encryption keys. The team's audit log remains, but
// the content of its events can no longer be decrypted.
//
// It fails with ErrInUse if the team has a sandbox, a volume, a template or a snapshot that a user asked for, and with
// ErrLegalHold under a legal hold.
func (db *DB) DeleteTeam(ctx context.Context, id string, events ...*audit.Event) error {
	return db.writeForTeam(ctx, id, events, func(ctx context.Context, tx transaction) error {
		if err := checkNoLegalHold(ctx, tx, id); err != nil {
			return err
		}
		if err := exec(ctx, tx, `DELETE FROM sealers WHERE owner = $1`, id); err != nil {
			return err
		}
		return execOne(ctx, tx, ErrInUse, `DELETE FROM teams WHERE id = $1
			AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE team_id = $1 AND deleted_at = 0)
			AND NOT EXISTS (SELECT 1 FROM volumes WHERE team_id = $1)
			AND NOT EXISTS (SELECT 1 FROM templates WHERE team_id = $1)
			AND NOT EXISTS (SELECT 1 FROM snapshots WHERE team_id = $1 AND removed_at = 0 AND reason = 'requested')`, id)
	})
}

func teamSettings(ctx context.Context, tx transaction, id string) (apikey.Settings, error) {
	var settings apikey.Settings
	err := queryRow(ctx, tx, `SELECT settings FROM teams WHERE id = $1`, id)(jsonColumn{&settings})
	return settings, err
}

func checkNoLegalHold(ctx context.Context, tx transaction, team string) error {
	settings, err := teamSettings(ctx, tx, team)
	if err != nil {
		return err
	}
	if settings.LegalHold {
		return ErrLegalHold
	}
	return nil
}
