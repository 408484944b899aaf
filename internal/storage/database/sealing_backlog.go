package database

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// hasEarlierReplicas reports whether a rolling upgrade has yet to replace a server that reads only plain text.
// No such server can join later, so a false answer is final.
func (s *DB) hasEarlierReplicas(ctx context.Context) (bool, error) {
	if s.replicasUpgraded.Load() {
		return false, nil
	}
	var found bool
	err := s.row(ctx, `SELECT EXISTS (SELECT 1 FROM sealing_backlog JOIN replicas USING (id) WHERE kind = 'replica')`).
		Scan(&found)
	if err != nil {
		return false, fmt.Errorf("look for servers of an earlier release: %w", err)
	}
	if !found {
		s.replicasUpgraded.Store(true)
	}
	return found, nil
}

// EncryptPlaintextRecords encrypts what earlier releases stored in plain text, and then erases that text from the
// database's files. It can be interrupted and repeated, and must be called again until it reports that it is done.
//
// The records of a team whose key is revoked are encrypted under the server's key until the team's works again.
func (s *DB) EncryptPlaintextRecords(ctx context.Context) (done bool, err error) {
	const backlog = `SELECT id FROM sealing_backlog WHERE kind = $1`
	earlier, err := s.hasEarlierReplicas(ctx)
	if err != nil || earlier {
		return false, err
	}
	teams, err := all(ctx, s, scanText, backlog, "team")
	if err != nil {
		return false, fmt.Errorf("list the teams with records in plain text: %w", err)
	}
	done = true
	for _, team := range teams {
		finished, err := s.sealTeam(ctx, *team)
		if err != nil {
			return false, fmt.Errorf("encrypt the records of the team %s: %w", *team, err)
		}
		done = done && finished
	}
	scrubs, err := all(ctx, s, scanText, backlog, "scrub")
	if err != nil || len(scrubs) == 0 {
		return done && err == nil, err
	}
	if err := s.scrub(ctx); err != nil {
		return false, fmt.Errorf("erase plain text from the database's free space: %w", err)
	}
	err = s.exec(ctx, nil, nil, `DELETE FROM sealing_backlog WHERE kind <> 'team'`)
	return done && err == nil, err
}

// sealTeam reports whether it could use the team's own key.
func (s *DB) sealTeam(ctx context.Context, team string) (finished bool, err error) {
	owner := team
	_, err = s.cipher.EncryptRecord(ctx, team, nil, "")
	if errdefs.Is(err, errdefs.KeyUnavailable) {
		owner = ""
	} else if err != nil {
		return false, err
	}
	tables := []func(context.Context, string, string) error{s.resealSandboxes, s.resealTemplates, s.resealBuilds}
	for _, reseal := range tables {
		if err := reseal(ctx, team, owner); err != nil {
			return false, err
		}
	}
	if owner != team {
		return false, nil
	}
	return true, s.exec(ctx, of(team), nil, `DELETE FROM sealing_backlog WHERE kind = 'team' AND id = $1`, team)
}

// needsSealing says whether a record is rewritten under owner's key. The server's key is only for plain text.
func needsSealing(owner string, sealed []byte, locked error) bool {
	return sealed == nil || owner != "" && locked == nil
}

// resealSandboxes does not wait for the disk at each row. The write that ends the team's backlog does.
func (s *DB) resealSandboxes(ctx context.Context, team, owner string) error {
	ids, err := all(ctx, s, scanText, `SELECT id FROM sandboxes WHERE team_id = $1 AND (sealed IS NULL OR $2 <> '')`,
		team, owner)
	if err != nil {
		return err
	}
	for _, id := range ids {
		err := s.resealSandbox(ctx, team, owner, *id)
		for errors.Is(err, ErrStale) {
			err = s.resealSandbox(ctx, team, owner, *id)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// resealSandbox keeps the record's version, so that a step which is under way does not fail as stale.
func (s *DB) resealSandbox(ctx context.Context, team, owner, id string) error {
	box, err := s.Sandbox(ctx, team, id)
	if err != nil || !needsSealing(owner, box.Ciphertext, box.DecryptErr) {
		return err
	}
	if box.Deleted() && box.Manifest == nil && box.Env == nil {
		return nil
	}
	if !box.Deleted() {
		box.Ciphertext, err = s.seal(ctx, owner, sandboxLabel(box), secretsOf(box))
		if err != nil {
			return err
		}
	}
	return s.write(ctx, unsynced, of(team), func(ctx context.Context, tx transaction) error {
		return changeOne(ctx, tx, ErrStale,
			`UPDATE sandboxes SET details = $3, sealed = $4 WHERE id = $1 AND version = $2`,
			box.ID, box.Version, plainDetails(box), box.Ciphertext)
	}, nil)
}

func (s *DB) resealTemplates(ctx context.Context, team, owner string) error {
	versions, err := s.Templates(ctx, team, "")
	if err != nil {
		return err
	}
	for _, t := range versions {
		if !needsSealing(owner, t.sealed, t.DecryptErr) {
			continue
		}
		plain, sealed, err := s.sealTemplate(ctx, owner, t)
		if err == nil && sealed != nil {
			err = s.exec(ctx, of(team), nil, `UPDATE templates SET manifest = $4, sealed = $5
				WHERE team_id = $1 AND name = $2 AND digest = $3`, team, t.Name, t.Digest, plain, sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *DB) resealBuilds(ctx context.Context, team, owner string) error {
	builds, err := all(ctx, s, scanBuild, selectBuilds+`team_id = $1 AND ended_at > 0`, team)
	if err != nil {
		return err
	}
	s.openBuilds(ctx, builds...)
	for _, b := range builds {
		if !needsSealing(owner, b.sealed, b.locked) {
			continue
		}
		plain, sealed, err := s.sealBuild(ctx, owner, b)
		if err == nil && sealed != nil {
			err = s.exec(ctx, of(team), nil, `UPDATE builds SET details = $2, sealed = $3 WHERE id = $1`,
				b.ID, document{plain}, sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scrub rewrites the database's files, which drops the earlier versions of rows and the rows that were deleted.
func (s *DB) scrub(ctx context.Context) error {
	switch d := s.dialect.(type) {
	case *sqliteDialect:
		if _, err := d.writer.ExecContext(ctx, `VACUUM`); err != nil {
			return err
		}
		var busy, logged, moved int
		err := d.writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &logged, &moved)
		if err == nil && busy != 0 {
			return errors.New("another connection is reading the write-ahead log")
		}
		return err
	case *postgres:
		// The planner's statistics quote rows too. PostgreSQL skips them unless our role owns the database.
		statements := []string{`VACUUM (FULL, ANALYZE) sandboxes, templates, builds`, `VACUUM FULL pg_statistic`}
		for _, statement := range statements {
			if _, err := d.writer.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
	}
	return nil
}
