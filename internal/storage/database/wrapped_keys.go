package database

import (
	"context"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

const (
	// LineagePurpose followed by a lineage's ID is the purpose of the key that encrypts the lineage's snapshots.
	LineagePurpose = "lineage "
	// FirstSnapshotLock followed by a lineage's ID names the replica lock that is held while the lineage's first
	// snapshot is written. Nothing else refers to the lineage's key yet, so the lock protects the key from deletion.
	FirstSnapshotLock = "founding "
)

// WrappedKey is an encryption key that is itself encrypted, by its parent key.
type WrappedKey struct {
	ID string
	// Owner is a team, or empty for the server.
	Owner      string
	Purpose    string
	Version    int64
	Ciphertext []byte
}

var wrappedKeysTable = newTable("sealers", func(k *WrappedKey) []column {
	return []column{
		{"id", &k.ID},
		{"owner", &k.Owner},
		{"purpose", &k.Purpose},
		{"version", &k.Version},
		{"sealed", &k.Ciphertext},
	}
})

// InsertWrappedKey adds a key that is wrapped by the key parentID, which is empty if the parent is not stored here.
// It fails with ErrStale if the parent has been replaced, and with ErrExists if the owner already has that version of
// a key for the purpose.
func (db *DB) InsertWrappedKey(ctx context.Context, k *WrappedKey, parentID string) error {
	return db.writeForTeam(ctx, k.Owner, nil, func(ctx context.Context, tx transaction) error {
		return execOne(ctx, tx, ErrStale, `INSERT INTO sealers (id, owner, purpose, version, sealed)
			SELECT $1, $2, $3, $4, $5 WHERE $6 = '' OR EXISTS (SELECT 1 FROM sealers WHERE id = $6)`,
			k.ID, k.Owner, k.Purpose, k.Version, k.Ciphertext, parentID)
	})
}

// ReplaceTeamKey atomically replaces the key oldID with next, has rewrap change the ciphertext of each of the team's
// other keys, and records externalKey as the location of the key that wraps next.
// It fails with ErrStale if the old key has already been replaced.
func (db *DB) ReplaceTeamKey(
	ctx context.Context, oldID string, next *WrappedKey, externalKey string,
	rewrap func(*WrappedKey) error, events ...*audit.Event,
) error {
	return db.writeForTeam(ctx, next.Owner, events, func(ctx context.Context, tx transaction) error {
		if err := execOne(ctx, tx, ErrStale, `DELETE FROM sealers WHERE id = $1`, oldID); err != nil {
			return err
		}

		dataKeys, err := wrappedKeysTable.query(ctx, tx, `owner = $1`, next.Owner)
		if err != nil {
			return err
		}
		for _, k := range dataKeys {
			if err := rewrap(k); err != nil {
				return err
			}
			if err := exec(ctx, tx, `UPDATE sealers SET sealed = $2 WHERE id = $1`, k.ID, k.Ciphertext); err != nil {
				return err
			}
		}

		if err := wrappedKeysTable.insert(ctx, tx, next); err != nil {
			return err
		}
		return updateTeam(ctx, tx, next.Owner, func(settings *apikey.Settings) { settings.Key = externalKey })
	})
}

// WrappedKey finds a key by ID.
func (db *DB) WrappedKey(ctx context.Context, id string) (*WrappedKey, error) {
	return wrappedKeysTable.find(ctx, db, `id = $1`, id)
}

// LatestWrappedKey finds the key that an owner currently uses for a purpose.
func (db *DB) LatestWrappedKey(ctx context.Context, owner, purpose string) (*WrappedKey, error) {
	return wrappedKeysTable.find(ctx, db, `owner = $1 AND purpose = $2 ORDER BY version DESC LIMIT 1`, owner, purpose)
}

// WrappedKeys lists every owner's keys for a purpose.
func (db *DB) WrappedKeys(ctx context.Context, purpose string) ([]*WrappedKey, error) {
	return wrappedKeysTable.list(ctx, db, `purpose = $1`, purpose)
}

// DeleteUnusedLineageKeys destroys the key of each lineage that has no sandbox, no snapshot and no FirstSnapshotLock.
func (db *DB) DeleteUnusedLineageKeys(ctx context.Context) error {
	const unused = ` FROM sealers WHERE purpose LIKE $1 || '%'
		AND NOT EXISTS (SELECT 1 FROM snapshots WHERE lineage = substr(purpose, $2))
		AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE lineage = substr(purpose, $2) AND deleted_at = 0)
		AND NOT EXISTS (SELECT 1 FROM leases WHERE name = $3 || substr(purpose, $2))`
	const lineageStart = len(LineagePurpose) + 1
	return db.runSweep(ctx, sweep{
		extraLocks: lockSet{FirstSnapshotLock},
		candidates: `SELECT owner, id` + unused,
		args:       []any{LineagePurpose, lineageStart, FirstSnapshotLock},
		change: func(ctx context.Context, tx transaction, id string) error {
			return exec(ctx, tx, `DELETE`+unused+` AND id = $4`, LineagePurpose, lineageStart, FirstSnapshotLock, id)
		},
	})
}
