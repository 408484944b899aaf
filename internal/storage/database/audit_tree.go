package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

// auditTree is the Merkle tree of one team's audit log. The tree is stored with the events: an event's hashes column
// has the hash of its leaf, followed by the hash of each subtree that the event completes, from the lowest level up.
type auditTree struct {
	team string
	size int64
	// hashColumns caches the hashes columns by sequence number.
	hashColumns map[int64][]byte
	queryRow    func(statement string, args ...any) row
}

func loadAuditTree(team string, queryRow func(statement string, args ...any) row) (*auditTree, error) {
	t := &auditTree{team: team, hashColumns: map[int64][]byte{}, queryRow: queryRow}
	err := queryRow(`SELECT coalesce(max(sequence), 0) FROM audit_events WHERE team_id = $1`, team)(&t.size)
	return t, err
}

// ReadHashes implements tlog.HashReader. It fails with ErrDamaged if an event is missing.
func (t *auditTree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, position := tlog.SplitStoredHashIndex(index)
		lastEvent := (position + 1) << level
		stored, err := t.hashColumn(lastEvent)
		if err != nil {
			return nil, err
		}
		if len(stored) < (level+1)*tlog.HashSize {
			return nil, fmt.Errorf("%w: the audit log has lost event %d", ErrDamaged, lastEvent)
		}
		hashes[i] = tlog.Hash(stored[level*tlog.HashSize:])
	}
	return hashes, nil
}

// hashColumn returns nil if there is no such event.
func (t *auditTree) hashColumn(sequence int64) ([]byte, error) {
	stored := t.hashColumns[sequence]
	if stored != nil {
		return stored, nil
	}

	err := t.queryRow(`SELECT hashes FROM audit_events WHERE team_id = $1 AND sequence = $2`, t.team, sequence)(&stored)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	t.hashColumns[sequence] = stored
	return stored, nil
}

// hashesForNext returns the hashes column for the next event.
func (t *auditTree) hashesForNext(leaf []byte) ([]byte, error) {
	hashes, err := tlog.StoredHashes(t.size, leaf, t)
	if err != nil {
		return nil, fmt.Errorf("extend the audit log's tree: %w", err)
	}
	stored := make([]byte, 0, len(hashes)*tlog.HashSize)
	for _, hash := range hashes {
		stored = append(stored, hash[:]...)
	}
	return stored, nil
}

// grow records that the next event has been inserted with a result of hashesForNext.
func (t *auditTree) grow(hashColumn []byte) {
	t.size++
	t.hashColumns[t.size] = hashColumn
}

// AuditTree returns the number of events in a team's audit log, and a reader for the hashes of its Merkle tree.
func (db *DB) AuditTree(ctx context.Context, team string) (int64, tlog.HashReader, error) {
	t, err := loadAuditTree(team, func(statement string, args ...any) row {
		return db.readRow(ctx, statement, args...)
	})
	return t.size, t, err
}

// AuditCheckpoint returns the latest signed checkpoint of a team's audit log, or "" if there is none.
func (db *DB) AuditCheckpoint(ctx context.Context, team string) (signed string, err error) {
	err = db.readRow(ctx, `SELECT coalesce(max(signed), '') FROM audit_checkpoints WHERE team_id = $1`, team)(&signed)
	return signed, err
}

// SaveAuditCheckpoint replaces the signed checkpoint of a team's audit log.
func (db *DB) SaveAuditCheckpoint(ctx context.Context, team, signed string) error {
	return db.exec(ctx, writeOptions{}, `INSERT INTO audit_checkpoints (team_id, signed) VALUES ($1, $2)
		ON CONFLICT (team_id) DO UPDATE SET signed = $2`, team, signed)
}
