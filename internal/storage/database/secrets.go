package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

// Secret is the record of a credential that the gateway adds to a sandbox's requests.
type Secret struct {
	ID   string
	Team string
	Name string
	// Scope is where the secret may be sent. If it is empty, the secret cannot be granted to a sandbox, and is used
	// only in the header rules that name it.
	Scope      []netpolicy.Rule
	Header     string
	Ciphertext []byte
	// Version is 1 for a new secret, and rises with every write.
	Version   int64
	CreatedAt time.Time
	UpdatedAt time.Time
	SecretDetails
}

// SecretDetails is a stored format: never rename a key.
type SecretDetails struct {
	Labels map[string]string `json:"labels,omitempty"`
	// Guarded says that a header rule must refer to the secret by a token, and not by its name.
	Guarded bool `json:"guarded,omitempty"`
}

func mutableSecretColumns(s *Secret) []column {
	return []column{
		{"scope", jsonColumn{&s.Scope}},
		{"header", &s.Header},
		{"sealed", &s.Ciphertext},
		{"version", &s.Version},
		{"updated_at", timeColumn{&s.UpdatedAt}},
		{"details", jsonColumn{&s.SecretDetails}},
	}
}

var secretsTable = newTable("secrets", func(s *Secret) []column {
	return append(mutableSecretColumns(s),
		column{"id", &s.ID},
		column{"team_id", &s.Team},
		column{"name", &s.Name},
		column{"created_at", timeColumn{&s.CreatedAt}},
	)
})

// SaveSecret inserts version 1 of a secret, or replaces the stored version with the next.
// It fails with ErrExists or ErrStale if another write came first.
func (db *DB) SaveSecret(ctx context.Context, s *Secret, events ...*audit.Event) error {
	return db.writeForTeam(ctx, s.Team, events, func(ctx context.Context, tx transaction) error {
		if s.Version <= 1 {
			return secretsTable.insert(ctx, tx, s)
		}
		args := params{s.ID, s.Version - 1}
		set := assignments(&args, mutableSecretColumns(s))
		return execOne(ctx, tx, ErrStale, `UPDATE secrets SET `+set+` WHERE id = $1 AND version = $2`, args...)
	})
}

// Secret finds a team's secret by ID or name.
func (db *DB) Secret(ctx context.Context, team, ref string) (*Secret, error) {
	return secretsTable.find(ctx, db, `team_id = $1 AND (id = $2 OR name = $2)`, team, ref)
}

// Secrets lists a team's secrets.
func (db *DB) Secrets(ctx context.Context, team string, page Page) ([]*Secret, error) {
	return secretsTable.list(ctx, db, `team_id = $4 AND`+pageClause, page.args(team)...)
}

// DeleteSecret deletes a secret. It succeeds if the secret is already gone.
func (db *DB) DeleteSecret(ctx context.Context, id string, events ...*audit.Event) error {
	return db.exec(ctx, writeOptions{events: events}, `DELETE FROM secrets WHERE id = $1`, id)
}
