package database

import (
	"context"
	"encoding/json"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Template is one version of a team's template.
type Template struct {
	Team      string
	Name      string
	Digest    string
	Tags      []string
	CreatedAt time.Time
	Manifest  json.RawMessage
	// DecryptErr is set if Manifest lacks its variables, as it does while the team's key is revoked.
	DecryptErr error

	ciphertext []byte
}

// pinOwner is the name under which the version pins its image. It is stored, so it can never change.
func (t *Template) pinOwner() string { return t.Team + " " + t.Name + "@" + t.Digest }

// SaveTemplate adds a version unless it is already stored, and points the version's tags at it.
// It fails with ErrNotFound unless the team has stored the image with the given digest.
func (db *DB) SaveTemplate(ctx context.Context, t *Template, image string, events ...*audit.Event) error {
	manifest, ciphertext, err := db.encryptTemplate(ctx, t.Team, t)
	if err != nil {
		return err
	}

	const (
		insertVersion = `INSERT INTO templates (team_id, name, digest, created_at, manifest, sealed)
			VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING`
		moveTag = `INSERT INTO template_tags (team_id, name, tag, digest) VALUES ($1, $2, $3, $4)
			ON CONFLICT (team_id, name, tag) DO UPDATE SET digest = $4`
	)
	return db.writeForTeam(ctx, t.Team, events, func(ctx context.Context, tx transaction) error {
		err := exec(ctx, tx, insertVersion, t.Team, t.Name, t.Digest, micros(t.CreatedAt), manifest, ciphertext)
		if err != nil {
			return err
		}
		for _, tag := range t.Tags {
			if err := exec(ctx, tx, moveTag, t.Team, t.Name, tag, t.Digest); err != nil {
				return err
			}
		}
		return addPin(ctx, tx, Pin{Owner: t.pinOwner(), Snapshot: sandbox.ImageSnapshotID(t.Team, image)})
	})
}

// Templates lists the versions of a team's template, or of all its templates if name is empty.
// They are ordered by name, and then newest first.
func (db *DB) Templates(ctx context.Context, team, name string) ([]*Template, error) {
	// The query gives a row for each tag of a version, or one row if the version has no tag.
	const selectTagged = `SELECT name, digest, created_at, manifest, sealed, coalesce(tag, '')
		FROM templates LEFT JOIN template_tags USING (team_id, name, digest)
		WHERE team_id = $1 AND $2 IN ('', name) ORDER BY name, created_at DESC, digest, tag`
	scanTagged := func(scan row) (*Template, error) {
		t := &Template{Team: team}
		var tag string
		err := scan(&t.Name, &t.Digest, timeColumn{&t.CreatedAt}, jsonColumn{&t.Manifest}, &t.ciphertext, &tag)
		if tag != "" {
			t.Tags = []string{tag}
		}
		return t, err
	}
	rows, err := readAll(ctx, db, scanTagged, selectTagged, team, name)
	if err != nil {
		return nil, err
	}

	var versions []*Template
	var last *Template
	for _, t := range rows {
		if last != nil && last.Name == t.Name && last.Digest == t.Digest {
			last.Tags = append(last.Tags, t.Tags...)
			continue
		}
		if t.ciphertext != nil {
			t.DecryptErr = db.decrypt(ctx, team, templateLabel(t), t.ciphertext, &t.Manifest)
		}
		versions = append(versions, t)
		last = t
	}
	return versions, nil
}

// DeleteTemplates deletes versions, which must all belong to one team. It fails with ErrLegalHold under a legal hold.
func (db *DB) DeleteTemplates(ctx context.Context, versions []*Template, events ...*audit.Event) error {
	if len(versions) == 0 {
		return nil // A concurrent request has deleted them.
	}

	team := versions[0].Team
	return db.writeForTeam(ctx, team, events, func(ctx context.Context, tx transaction) error {
		if err := checkNoLegalHold(ctx, tx, team); err != nil {
			return err
		}
		for _, t := range versions {
			const deleteVersion = `DELETE FROM templates WHERE team_id = $1 AND name = $2 AND digest = $3`
			if err := exec(ctx, tx, deleteVersion, t.Team, t.Name, t.Digest); err != nil {
				return err
			}
			if err := unpinAll(ctx, tx, t.pinOwner()); err != nil {
				return err
			}
		}
		return nil
	})
}

// DeleteTag deletes a template's tag, and keeps the version that had the tag.
func (db *DB) DeleteTag(ctx context.Context, t *Template, tag string, events ...*audit.Event) error {
	const deleteTag = `DELETE FROM template_tags WHERE team_id = $1 AND name = $2 AND tag = $3`
	return db.writeForTeam(ctx, t.Team, events, statementFunc(deleteTag, t.Team, t.Name, tag))
}
