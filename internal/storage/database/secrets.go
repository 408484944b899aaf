package database

import (
	"context"
	"database/sql"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Secret is the record of a credential.
type Secret struct {
	ID, Team, Name string
	// Scope is empty for one that cannot be granted, and goes only into the headers that name it.
	Scope      []netpolicy.Rule
	Header     string
	Ciphertext []byte
	// Version rises with every write.
	Version              int64
	CreatedAt, UpdatedAt time.Time
	SecretDetails
}

// SecretDetails is a stored format: add, but never rename.
type SecretDetails struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Guarded says that a header must refer to it by a token, and not by its name.
	Guarded bool `json:"guarded,omitempty"`
}

//nolint:gosec // a query, not a credential
const selectSecrets = `SELECT id, team_id, name, scope, header, sealed, version, created_at, updated_at, details FROM secrets WHERE `

func scanSecret(rows *sql.Rows) (*Secret, error) {
	var c Secret
	return &c, rows.Scan(&c.ID, &c.Team, &c.Name, document{&c.Scope}, &c.Header, &c.Ciphertext, &c.Version, into{&c.CreatedAt}, into{&c.UpdatedAt}, document{&c.SecretDetails})
}

// SaveSecret writes version 1 of a secret, or the one after that which is
// stored. It fails with ErrExists or ErrStale if another write came first.
func (s *DB) SaveSecret(ctx context.Context, c *Secret, events ...*audit.Event) error {
	return s.transact(ctx, of(c.Team), func(ctx context.Context, tx transaction) error {
		args := []any{c.ID, document{c.Scope}, c.Header, c.Ciphertext, c.Version, stamp(c.UpdatedAt), document{c.SecretDetails}}
		if c.Version > 1 {
			return changeOne(ctx, tx, ErrStale, `UPDATE secrets SET scope = $2, header = $3, sealed = $4, version = $5, updated_at = $6, details = $7
				WHERE id = $1 AND version + 1 = $5`, args...)
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO secrets (id, scope, header, sealed, version, updated_at, details, created_at, team_id, name)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`, append(args, stamp(c.CreatedAt), c.Team, c.Name)...)
		return err
	}, events...)
}

// Secret finds a team's secret by ID or name.
func (s *DB) Secret(ctx context.Context, team, ref string) (*Secret, error) {
	return one(ctx, s, scanSecret, selectSecrets+`team_id = $1 AND (id = $2 OR name = $2)`, team, ref)
}

// Secrets lists a team's secrets.
func (s *DB) Secrets(ctx context.Context, team string, page Page) ([]*Secret, error) {
	return all(ctx, s, scanSecret, selectSecrets+`team_id = $4 AND`+pageClause, page.args(team)...)
}

// DeleteSecret is harmless on one that is gone.
func (s *DB) DeleteSecret(ctx context.Context, id string, events ...*audit.Event) error {
	return s.exec(ctx, nil, events, `DELETE FROM secrets WHERE id = $1`, id)
}
