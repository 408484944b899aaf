package database

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// maxStoredBuilds is how many of a team's newest builds are kept. Older builds are deleted once they have finished.
const maxStoredBuilds = 200

// Build is the record of one build of a template.
type Build struct {
	ID        string
	Team      string
	CreatedAt time.Time
	// EndedAt is zero while the build runs.
	EndedAt time.Time
	BuildDetails

	// ciphertext is the encrypted Error, and decryptErr is why it could not be decrypted.
	ciphertext []byte
	decryptErr error
}

// BuildDetails is a stored format: never rename a key.
type BuildDetails struct {
	Template string `json:"template"`
	// Digest is set if the build has succeeded, and Error if it has failed.
	Digest string         `json:"digest,omitempty"`
	Error  *errdefs.Error `json:"error,omitempty"`
}

var buildsTable = newTable("builds", func(b *Build) []column {
	return []column{
		{"id", &b.ID},
		{"team_id", &b.Team},
		{"created_at", timeColumn{&b.CreatedAt}},
		{"ended_at", timeColumn{&b.EndedAt}},
		{"details", jsonColumn{&b.BuildDetails}},
		{"sealed", &b.ciphertext},
	}
})

// SaveBuild inserts or replaces a build, with its log, which the caller has encrypted.
func (db *DB) SaveBuild(ctx context.Context, b *Build, log []byte, events ...*audit.Event) error {
	details, ciphertext, err := db.encryptBuild(ctx, b.Team, b)
	// The end of a build is recorded even while its team's key is revoked, though without the error's text.
	if err != nil && !errdefs.Is(err, errdefs.KeyUnavailable) {
		return err
	}

	stored := *b
	stored.BuildDetails = details
	stored.ciphertext = ciphertext
	columns := append(buildsTable.columns(&stored), column{"log", log})
	upsert := insertStatement("builds", columns) + ` ON CONFLICT (id) DO UPDATE SET
		ended_at = excluded.ended_at, details = excluded.details, log = excluded.log, sealed = excluded.sealed`

	return db.writeForTeam(ctx, b.Team, events, func(ctx context.Context, tx transaction) error {
		if err := exec(ctx, tx, upsert, columnValues(columns)...); err != nil {
			return err
		}
		return exec(ctx, tx, `DELETE FROM builds WHERE team_id = $1 AND ended_at > 0
			AND id NOT IN (SELECT id FROM builds WHERE team_id = $1 ORDER BY created_at DESC LIMIT $2)`,
			b.Team, maxStoredBuilds)
	})
}

// Build finds a team's build by ID.
func (db *DB) Build(ctx context.Context, team, id string) (*Build, error) {
	b, err := buildsTable.find(ctx, db, `team_id = $1 AND id = $2`, team, id)
	if err != nil {
		return nil, err
	}
	db.decryptBuilds(ctx, b)
	return b, nil
}

// BuildLog returns a build's log as it was given to SaveBuild.
func (db *DB) BuildLog(ctx context.Context, id string) (log []byte, err error) {
	err = db.readRow(ctx, `SELECT log FROM builds WHERE id = $1`, id)(&log)
	return log, err
}

// Builds lists a team's builds.
func (db *DB) Builds(ctx context.Context, team string, page Page) ([]*Build, error) {
	builds, err := buildsTable.list(ctx, db, `team_id = $4 AND`+pageClause, page.args(team)...)
	if err != nil {
		return nil, err
	}
	db.decryptBuilds(ctx, builds...)
	return builds, nil
}

// ActiveBuilds lists every team's builds that have not finished.
func (db *DB) ActiveBuilds(ctx context.Context) ([]*Build, error) {
	return buildsTable.list(ctx, db, `ended_at = 0`)
}
