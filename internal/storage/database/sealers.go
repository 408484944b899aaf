package database

import (
	"context"
	"database/sql"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// WrappedKey is a key that encrypts, itself encrypted. Owner is a team, or "" for the server.
type WrappedKey struct {
	ID, Owner, Purpose string
	Version            int64
	Ciphertext         []byte
}

const selectSealers = `SELECT id, owner, purpose, version, sealed FROM sealers WHERE `

func scanSealer(rows *sql.Rows) (*WrappedKey, error) {
	var k WrappedKey
	return &k, rows.Scan(&k.ID, &k.Owner, &k.Purpose, &k.Version, &k.Ciphertext)
}

// InsertWrappedKey fails with ErrExists if its owner has that version for the purpose,
// and with ErrStale if the key that it is sealed by, unless that is "", has been replaced.
func (s *DB) InsertWrappedKey(ctx context.Context, k *WrappedKey, above string) error {
	return s.transact(ctx, of(k.Owner), func(ctx context.Context, tx transaction) error { return insertSealer(ctx, tx, k, above) })
}

func insertSealer(ctx context.Context, tx transaction, k *WrappedKey, above string) error {
	return changeOne(ctx, tx, ErrStale, `INSERT INTO sealers (id, owner, purpose, version, sealed) SELECT $1, $2, $3, $4, $5
		WHERE $6 = '' OR EXISTS (SELECT 1 FROM sealers WHERE id = $6)`, k.ID, k.Owner, k.Purpose, k.Version, k.Ciphertext, above)
}

// ReplaceTeamKey puts next in the place of old, and has reseal rewrite every other key of
// their owner, all in one step. url is recorded as where the team's own key is.
func (s *DB) ReplaceTeamKey(ctx context.Context, old string, next *WrappedKey, url string, reseal func(*WrappedKey) error, events ...*audit.Event) error {
	return s.transact(ctx, of(next.Owner), func(ctx context.Context, tx transaction) error {
		if err := changeOne(ctx, tx, ErrStale, `DELETE FROM sealers WHERE id = $1`, old); err != nil {
			return err
		}
		below, err := query(ctx, tx, scanSealer, selectSealers+`owner = $1`, next.Owner)
		for _, k := range below {
			if err = reseal(k); err == nil {
				_, err = tx.ExecContext(ctx, `UPDATE sealers SET sealed = $2 WHERE id = $1`, k.ID, k.Ciphertext)
			}
			if err != nil {
				break
			}
		}
		if err != nil {
			return err
		}
		if err := insertSealer(ctx, tx, next, ""); err != nil {
			return err
		}
		return updateTeam(ctx, tx, next.Owner, func(settings *apikey.Settings) { settings.Key = url })
	}, events...)
}

// WrappedKeys lists those of every owner for a purpose.
func (s *DB) WrappedKeys(ctx context.Context, purpose string) ([]*WrappedKey, error) {
	return all(ctx, s, scanSealer, selectSealers+`purpose = $1`, purpose)
}

// LineagePurpose and then the ID of a lineage is the purpose of the key of its snapshots.
const LineagePurpose = "lineage "

// FirstSnapshotLock and then the ID of a lineage names a lease that keeps the lineage's key before anything else does.
const FirstSnapshotLock = "founding "

// DeleteUnusedLineageKeys destroys the keys of the lineages that have no sandbox, no snapshot and no Founding lease.
func (s *DB) DeleteUnusedLineageKeys(ctx context.Context) error {
	const unused = ` FROM sealers WHERE purpose LIKE $1 || '%'
		AND NOT EXISTS (SELECT 1 FROM snapshots WHERE lineage = substr(purpose, $2))
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE lineage = substr(purpose, $2) AND deleted_at = 0)
		AND NOT EXISTS (SELECT 1 FROM leases WHERE name = $3 || substr(purpose, $2))`
	args := []any{LineagePurpose, len(LineagePurpose) + 1, FirstSnapshotLock}
	return s.sweep(ctx, synced, locks{FirstSnapshotLock}, func(ctx context.Context, tx transaction, id string) error {
		_, err := tx.ExecContext(ctx, `DELETE`+unused+` AND id = $4`, append(args, id)...)
		return err
	}, `SELECT owner, id`+unused, args...)
}

// WrappedKey finds one by ID.
func (s *DB) WrappedKey(ctx context.Context, id string) (*WrappedKey, error) {
	return one(ctx, s, scanSealer, selectSealers+`id = $1`, id)
}

// LatestWrappedKey finds the one that an owner now uses for a purpose.
func (s *DB) LatestWrappedKey(ctx context.Context, owner, purpose string) (*WrappedKey, error) {
	return one(ctx, s, scanSealer, selectSealers+`owner = $1 AND purpose = $2 ORDER BY version DESC LIMIT 1`, owner, purpose)
}
