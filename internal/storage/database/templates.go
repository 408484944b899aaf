package database

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Template is one version of a team's template.
type Template struct {
	Team, Name, Digest string
	Tags               []string
	CreatedAt          time.Time
	Manifest           json.RawMessage
	// DecryptErr is why Manifest lacks its variables, as while the team's key is revoked.
	DecryptErr error
	sealed     []byte
}

func (t *Template) holder() string { return t.Team + " " + t.Name + "@" + t.Digest }

// SaveTemplate adds a version unless it is there, and moves its tags to it. It fails with ErrNotFound unless the image is stored.
func (s *DB) SaveTemplate(ctx context.Context, t *Template, image string, events ...*audit.Event) error {
	plain, sealed, err := s.sealTemplate(ctx, t.Team, t)
	if err != nil {
		return err
	}
	return s.transact(ctx, of(t.Team), func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO templates (team_id, name, digest, created_at, manifest, sealed)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`,
			t.Team, t.Name, t.Digest, stamp(t.CreatedAt), plain, sealed)
		for _, tag := range t.Tags {
			if err == nil {
				_, err = tx.ExecContext(ctx, `INSERT INTO template_tags (team_id, name, tag, digest) VALUES ($1, $2, $3, $4)
					ON CONFLICT (team_id, name, tag) DO UPDATE SET digest = $4`, t.Team, t.Name, tag, t.Digest)
			}
		}
		if err != nil {
			return err
		}
		return Pin{Owner: t.holder(), Snapshot: sandbox.ImageSnapshotID(t.Team, image)}.add(ctx, tx)
	}, events...)
}

// Templates lists the versions of one of a team's templates, or with "" of all, by name and then newest first.
func (s *DB) Templates(ctx context.Context, team, name string) (versions []*Template, err error) {
	_, err = all(ctx, s, func(rows *sql.Rows) (*Template, error) {
		t := &Template{Team: team}
		tag := ""
		if err := rows.Scan(&t.Name, &t.Digest, into{&t.CreatedAt}, document{&t.Manifest}, &t.sealed, &tag); err != nil {
			return nil, err
		}
		if n := len(versions); n == 0 || versions[n-1].holder() != t.holder() {
			versions = append(versions, t)
		}
		t = versions[len(versions)-1]
		if tag != "" {
			t.Tags = append(t.Tags, tag)
		}
		return t, nil
	}, `SELECT name, digest, created_at, manifest, sealed, coalesce(tag, '') FROM templates LEFT JOIN template_tags USING (team_id, name, digest)
		WHERE team_id = $1 AND $2 IN ('', name) ORDER BY name, created_at DESC, digest, tag`, team, name)
	for _, t := range versions {
		if t.sealed != nil {
			t.DecryptErr = s.open(ctx, team, t.label(), t.sealed, &t.Manifest)
		}
	}
	return versions, err
}

// DeleteTemplates deletes some versions of a team's. It fails with ErrHeld under a legal hold.
func (s *DB) DeleteTemplates(ctx context.Context, versions []*Template, events ...*audit.Event) error {
	if len(versions) == 0 { // another request was first
		return nil
	}
	return s.transact(ctx, of(versions[0].Team), func(ctx context.Context, tx transaction) error {
		err := checkHold(ctx, tx, versions[0].Team)
		for _, t := range versions {
			if err == nil {
				_, err = tx.ExecContext(ctx, `DELETE FROM templates WHERE team_id = $1 AND name = $2 AND digest = $3`, t.Team, t.Name, t.Digest)
			}
			if err == nil {
				err = release(ctx, tx, t.holder())
			}
		}
		return err
	}, events...)
}

// DeleteTag leaves the version that had it.
func (s *DB) DeleteTag(ctx context.Context, t *Template, tag string, events ...*audit.Event) error {
	return s.exec(ctx, of(t.Team), events, `DELETE FROM template_tags WHERE team_id = $1 AND name = $2 AND tag = $3`, t.Team, t.Name, tag)
}

// Build is the record of one.
type Build struct {
	ID, Team           string
	CreatedAt, EndedAt time.Time
	BuildDetails

	// sealed is the whole of Error, and locked why it could not be decrypted.
	sealed []byte
	locked error
}

// BuildDetails is a stored format: add, but never rename.
type BuildDetails struct {
	Template string `json:"template"`
	// Digest is set if it has succeeded, and Error if it has failed.
	Digest string         `json:"digest,omitempty"`
	Error  *errdefs.Error `json:"error,omitempty"`
}

// keptBuilds is how many of a team's builds stay on record once they have ended.
const keptBuilds = 200

const selectBuilds = `SELECT id, team_id, created_at, ended_at, details, sealed FROM builds WHERE `

func scanBuild(rows *sql.Rows) (*Build, error) {
	var b Build
	return &b, rows.Scan(&b.ID, &b.Team, into{&b.CreatedAt}, into{&b.EndedAt}, document{&b.BuildDetails}, &b.sealed)
}

// SaveBuild adds or replaces a build with its sealed log.
func (s *DB) SaveBuild(ctx context.Context, b *Build, log []byte, events ...*audit.Event) error {
	plain, sealed, err := s.sealBuild(ctx, b.Team, b)
	// The end of a build is recorded even while its team's key is revoked, though without the error's text.
	if err != nil && !errdefs.Is(err, errdefs.KeyUnavailable) {
		return err
	}
	return s.transact(ctx, of(b.Team), func(ctx context.Context, tx transaction) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO builds (id, team_id, created_at, ended_at, details, log, sealed)
			VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT (id) DO UPDATE SET ended_at = $4, details = $5, log = $6, sealed = $7`,
			b.ID, b.Team, stamp(b.CreatedAt), stamp(b.EndedAt), document{plain}, log, sealed)
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM builds WHERE team_id = $1 AND ended_at > 0
				AND id NOT IN (SELECT id FROM builds WHERE team_id = $1 ORDER BY created_at DESC LIMIT $2)`, b.Team, keptBuilds)
		}
		return err
	}, events...)
}

// Build finds one of a team's.
func (s *DB) Build(ctx context.Context, team, id string) (*Build, error) {
	b, err := one(ctx, s, scanBuild, selectBuilds+`team_id = $1 AND id = $2`, team, id)
	if err != nil {
		return nil, err
	}
	s.openBuilds(ctx, b)
	return b, nil
}

// BuildLog returns a build's sealed log.
func (s *DB) BuildLog(ctx context.Context, id string) (log []byte, err error) {
	err = s.row(ctx, `SELECT log FROM builds WHERE id = $1`, id).Scan(&log)
	return log, err
}

// Builds lists a team's.
func (s *DB) Builds(ctx context.Context, team string, page Page) ([]*Build, error) {
	builds, err := all(ctx, s, scanBuild, selectBuilds+`team_id = $4 AND`+pageClause, page.args(team)...)
	s.openBuilds(ctx, builds...)
	return builds, err
}

// ActiveBuilds lists those of every team.
func (s *DB) ActiveBuilds(ctx context.Context) ([]*Build, error) {
	return all(ctx, s, scanBuild, selectBuilds+`ended_at = 0`)
}
