package database

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// The first release stored users' variables in plain text. A migration has no keys, so it only lists what remains to
// be done in the table sealing_backlog, and the server works through that list.

// anyOutdatedReplica is the condition that a server of the first release is still running.
const anyOutdatedReplica = `EXISTS (SELECT 1 FROM sealing_backlog JOIN replicas USING (id) WHERE kind = 'replica')`

// hasOutdatedReplicas reports whether a rolling upgrade has yet to replace a server that reads only plain text.
// No such server can join later, so a false answer is final.
func (db *DB) hasOutdatedReplicas(ctx context.Context) (bool, error) {
	if db.replicasUpgraded.Load() {
		return false, nil
	}

	var found bool
	if err := db.readRow(ctx, `SELECT `+anyOutdatedReplica)(&found); err != nil {
		return false, fmt.Errorf("look for servers of an earlier release: %w", err)
	}
	if !found {
		db.replicasUpgraded.Store(true)
	}
	return found, nil
}

// EncryptPlaintextRecords encrypts what earlier releases stored in plain text, and then erases that text from the
// database's files. It can be interrupted and repeated, and must be called again until it reports that it is done.
//
// The records of a team whose key is revoked are encrypted under the server's key until the team's key works again.
func (db *DB) EncryptPlaintextRecords(ctx context.Context) (done bool, err error) {
	outdated, err := db.hasOutdatedReplicas(ctx)
	if err != nil || outdated {
		return false, err
	}

	teams, err := db.encryptionBacklog(ctx, "team")
	if err != nil {
		return false, fmt.Errorf("list the teams with records in plain text: %w", err)
	}
	done = true
	for _, team := range teams {
		teamDone, err := db.encryptTeamRecords(ctx, *team)
		if err != nil {
			return false, fmt.Errorf("encrypt the records of the team %s: %w", *team, err)
		}
		done = done && teamDone
	}

	if err := db.scrubOnce(ctx); err != nil {
		return false, fmt.Errorf("erase plain text from the database's free space: %w", err)
	}
	return done, nil
}

func (db *DB) encryptionBacklog(ctx context.Context, kind string) ([]*string, error) {
	return readAll(ctx, db, scanText, `SELECT id FROM sealing_backlog WHERE kind = $1`, kind)
}

func (db *DB) scrubOnce(ctx context.Context) error {
	pending, err := db.encryptionBacklog(ctx, "scrub")
	if err != nil || len(pending) == 0 {
		return err
	}
	if err := db.dialect.scrub(ctx); err != nil {
		return err
	}
	return db.exec(ctx, writeOptions{}, `DELETE FROM sealing_backlog WHERE kind <> 'team'`)
}

// encryptTeamRecords reports whether it could use the team's own key, which takes the team off the backlog.
func (db *DB) encryptTeamRecords(ctx context.Context, team string) (done bool, err error) {
	keyOwner := team
	_, err = db.cipher.EncryptRecord(ctx, team, nil, "")
	if errdefs.Is(err, errdefs.KeyUnavailable) {
		keyOwner = serverKey
	} else if err != nil {
		return false, fmt.Errorf("try the team's key: %w", err)
	}

	if err := db.reencryptSandboxes(ctx, team, keyOwner); err != nil {
		return false, err
	}
	if err := db.reencryptTemplates(ctx, team, keyOwner); err != nil {
		return false, err
	}
	if err := db.reencryptBuilds(ctx, team, keyOwner); err != nil {
		return false, err
	}
	if keyOwner != team {
		return false, nil
	}

	finish := statementFunc(`DELETE FROM sealing_backlog WHERE kind = 'team' AND id = $1`, team)
	return true, db.writeForTeam(ctx, team, nil, finish)
}

// needsReencryption reports whether to rewrite a record under a key. Plain text is always rewritten. Ciphertext is
// rewritten only under the team's own key, and only if it could be decrypted.
func needsReencryption(keyOwner string, ciphertext []byte, decryptErr error) bool {
	return ciphertext == nil || keyOwner != serverKey && decryptErr == nil
}

func (db *DB) reencryptSandboxes(ctx context.Context, team, keyOwner string) error {
	const candidates = `SELECT id FROM sandboxes WHERE team_id = $1 AND (sealed IS NULL OR $2 <> '')`
	ids, err := readAll(ctx, db, scanText, candidates, team, keyOwner)
	if err != nil {
		return err
	}

	for _, id := range ids {
		err := db.reencryptSandbox(ctx, team, keyOwner, *id)
		for errors.Is(err, ErrStale) {
			err = db.reencryptSandbox(ctx, team, keyOwner, *id)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// reencryptSandbox leaves the record's version alone, so that an operation in progress does not fail as stale.
// It does not wait for the disk, because the write that takes the team off the backlog does.
func (db *DB) reencryptSandbox(ctx context.Context, team, keyOwner, id string) error {
	sb, err := db.Sandbox(ctx, team, id)
	if err != nil {
		return err
	}
	isEmptyTombstone := sb.Deleted() && sb.Manifest == nil && sb.Env == nil
	if isEmptyTombstone || !needsReencryption(keyOwner, sb.Ciphertext, sb.DecryptErr) {
		return nil
	}

	if !sb.Deleted() {
		if err := db.encryptSandbox(ctx, keyOwner, sb); err != nil {
			return err
		}
	}
	options := writeOptions{mode: unsynced, locks: teamLocks(team)}
	return db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrStale,
			`UPDATE sandboxes SET details = $3, sealed = $4 WHERE id = $1 AND version = $2`,
			sb.ID, sb.Version, jsonColumn{withoutSecrets(sb)}, sb.Ciphertext)
	})
}

func (db *DB) reencryptTemplates(ctx context.Context, team, keyOwner string) error {
	versions, err := db.Templates(ctx, team, "")
	if err != nil {
		return err
	}

	for _, t := range versions {
		if !needsReencryption(keyOwner, t.ciphertext, t.DecryptErr) {
			continue
		}
		manifest, ciphertext, err := db.encryptTemplate(ctx, keyOwner, t)
		if err != nil {
			return err
		}
		if ciphertext == nil {
			continue
		}

		update := statementFunc(
			`UPDATE templates SET manifest = $4, sealed = $5 WHERE team_id = $1 AND name = $2 AND digest = $3`,
			team, t.Name, t.Digest, manifest, ciphertext)
		if err := db.writeForTeam(ctx, team, nil, update); err != nil {
			return err
		}
	}
	return nil
}

func (db *DB) reencryptBuilds(ctx context.Context, team, keyOwner string) error {
	builds, err := buildsTable.list(ctx, db, `team_id = $1 AND ended_at > 0`, team)
	if err != nil {
		return err
	}
	db.decryptBuilds(ctx, builds...)

	for _, b := range builds {
		if !needsReencryption(keyOwner, b.ciphertext, b.decryptErr) {
			continue
		}
		details, ciphertext, err := db.encryptBuild(ctx, keyOwner, b)
		if err != nil {
			return err
		}
		if ciphertext == nil {
			continue
		}

		update := statementFunc(`UPDATE builds SET details = $2, sealed = $3 WHERE id = $1`,
			b.ID, jsonColumn{details}, ciphertext)
		if err := db.writeForTeam(ctx, team, nil, update); err != nil {
			return err
		}
	}
	return nil
}
