package database

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// TryLock takes a lease for this replica, until Release or the end of its row, and reports whether it has it.
// It does not wait for the disk, so a crash of the database may lose a lease that no synced write has followed.
func (s *DB) TryLock(ctx context.Context, name string) (bool, error) {
	m := single
	l := locks(nil)
	if strings.HasPrefix(name, FirstSnapshotLock) {
		// It waits for a deletion of keys that is under way, which would not see it.
		m = unsynced
		l = locks{FirstSnapshotLock}
	}
	var holder string
	err := s.asReplica(ctx, m, l, func(ctx context.Context, tx transaction) error {
		err := tx.QueryRowContext(ctx, `INSERT INTO leases (name, replica_id) SELECT $1, id FROM replicas WHERE id = $2
			ON CONFLICT (name) DO UPDATE SET replica_id = leases.replica_id RETURNING replica_id`, name, s.replica).Scan(&holder)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrFenced
		}
		return err
	})
	return err == nil && holder == s.replica, err
}

// Unlock is harmless on a lease that this replica does not have.
func (s *DB) Unlock(ctx context.Context, name string) error {
	return s.asReplica(ctx, single, nil, func(ctx context.Context, tx transaction) error {
		err := changeOne(ctx, tx, ErrNotFound, `DELETE FROM leases WHERE name = $1 AND replica_id = $2`, name, s.replica)
		if errors.Is(err, ErrNotFound) {
			return checkMember(ctx, tx, s.replica)
		}
		return err
	})
}

// LockHolder returns the replica that has a lease, or "".
func (s *DB) LockHolder(ctx context.Context, name string) (replica string, err error) {
	err = s.row(ctx, `SELECT coalesce((SELECT replica_id FROM leases WHERE name = $1), '')`, name).Scan(&replica)
	return replica, err
}
