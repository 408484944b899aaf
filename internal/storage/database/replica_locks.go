package database

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// A replica lock is a row in the leases table. Unlike those of a lockSet, it outlasts its transaction.

// TryLock takes a named lock for this replica, and reports whether this replica holds it. The lock is held until
// Unlock, or until the replica leaves or is fenced.
//
// TryLock does not wait for the disk, so a crash of the database can lose a lock that no synced write has followed.
func (db *DB) TryLock(ctx context.Context, name string) (bool, error) {
	options := writeOptions{mode: singleStatement}
	if strings.HasPrefix(name, FirstSnapshotLock) {
		// Wait for a DeleteUnusedLineageKeys that is in progress, which would not see the new lock.
		options = writeOptions{mode: unsynced, locks: lockSet{FirstSnapshotLock}}
	}

	// The update changes nothing. It is there so that RETURNING gives the present holder.
	const upsert = `INSERT INTO leases (name, replica_id) SELECT $1, id FROM replicas WHERE id = $2
		ON CONFLICT (name) DO UPDATE SET replica_id = leases.replica_id RETURNING replica_id`
	var holder string
	err := db.writeAsReplica(ctx, options, func(ctx context.Context, tx transaction) error {
		err := queryRow(ctx, tx, upsert, name, db.replica)(&holder)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrFenced
		}
		return err
	})
	if err != nil {
		return false, err
	}
	return holder == db.replica, nil
}

// Unlock releases a named lock. It does nothing if this replica does not hold the lock.
func (db *DB) Unlock(ctx context.Context, name string) error {
	return db.writeAsReplica(ctx, writeOptions{mode: singleStatement}, func(ctx context.Context, tx transaction) error {
		err := execOne(ctx, tx, ErrNotFound, `DELETE FROM leases WHERE name = $1 AND replica_id = $2`, name, db.replica)
		if errors.Is(err, ErrNotFound) {
			return checkNotFenced(ctx, tx, db.replica)
		}
		return err
	})
}

// LockHolder returns the ID of the replica that holds a named lock, or "" if the lock is free.
func (db *DB) LockHolder(ctx context.Context, name string) (replica string, err error) {
	err = db.readRow(ctx, `SELECT coalesce((SELECT replica_id FROM leases WHERE name = $1), '')`, name)(&replica)
	return replica, err
}
