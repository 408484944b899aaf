package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// AppendEvents adds to the audit logs. On SQLite it does not wait for the disk, so the events survive a crash of
// the server at once, and one of the host from the next synced write on, such as that of a checkpoint.
//
// On PostgreSQL it waits, because the database can crash while the server and the sandboxes run on. By then a runner
// has dropped its copy of the events, and a follower of the log has moved past their sequence numbers.
func (s *DB) AppendEvents(ctx context.Context, events ...*audit.Event) error {
	var l locks
	for _, e := range events {
		l = append(l, of(e.Team)...)
	}
	return s.together(ctx, provisional, l, func(context.Context, transaction) error { return nil }, events)
}

// tree is the Merkle tree of one team's log.
type tree struct {
	size int64
	// hashes has the column of each event that has been read or added.
	hashes map[int64][]byte
	read   func(sequence int64) ([]byte, error)
}

const (
	selectTreeSize = `SELECT coalesce(max(sequence), 0) FROM audit_events WHERE team_id = $1`
	selectHashes   = `SELECT hashes FROM audit_events WHERE team_id = $1 AND sequence = $2`
)

func openTree(team string, find func(statement string, args ...any) row) (*tree, error) {
	t := &tree{hashes: map[int64][]byte{}, read: func(sequence int64) (column []byte, err error) {
		err = find(selectHashes, team, sequence).Scan(&column)
		return column, err
	}}
	return t, find(selectTreeSize, team).Scan(&t.size)
}

// ReadHashes implements tlog.HashReader.
func (t *tree) ReadHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	for _, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		sequence := (n + 1) << level
		if t.hashes[sequence] == nil {
			t.hashes[sequence], err = t.read(sequence)
		}
		column := t.hashes[sequence]
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		} else if len(column) < (level+1)*tlog.HashSize {
			return nil, fmt.Errorf("%w: the audit log has lost event %d", ErrDamaged, sequence)
		}
		hashes = append(hashes, tlog.Hash(column[level*tlog.HashSize:]))
	}
	return hashes, nil
}

const insertEvent = `INSERT INTO audit_events
	(team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes, content)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (once) WHERE once <> '' DO NOTHING`

// worthPreparing is how many events repay the round trips of a prepared statement.
const worthPreparing = 8

// appendEvents returns those that were not there already.
func appendEvents(ctx context.Context, tx transaction, events []*audit.Event) (added []*audit.Event, err error) {
	insert := func(args ...any) (sql.Result, error) { return tx.ExecContext(ctx, insertEvent, args...) }
	if len(events) >= worthPreparing {
		prepared, err := tx.PrepareContext(ctx, insertEvent)
		if err != nil {
			return nil, err
		}
		defer prepared.Close()
		insert = func(args ...any) (sql.Result, error) { return prepared.ExecContext(ctx, args...) }
	}
	find := func(statement string, args ...any) row {
		return func(columns []any) error { return tx.QueryRowContext(ctx, statement, args...).Scan(columns...) }
	}
	trees := map[string]*tree{}
	for _, e := range events {
		if trees[e.Team] == nil {
			if trees[e.Team], err = openTree(e.Team, find); err != nil {
				return nil, err
			}
		}
		if isNew, err := trees[e.Team].add(insert, e); err != nil {
			return nil, err
		} else if isNew {
			added = append(added, e)
		}
	}
	return added, nil
}

func (t *tree) add(insert func(...any) (sql.Result, error), e *audit.Event) (isNew bool, err error) {
	e.Version = audit.FormatVersion
	e.Sequence = t.size + 1
	leaf, err := e.Leaf()
	if err != nil {
		return false, err
	}
	hashes, err := tlog.StoredHashes(t.size, leaf, t)
	if err != nil {
		return false, err
	}
	var column []byte
	for _, hash := range hashes {
		column = append(column, hash[:]...)
	}
	result, err := insert(e.Team, e.Sequence, stamp(e.Time), e.Type, e.Sandbox, e.Actor, e.Outcome, e.DedupKey, string(leaf), column, e.EncryptedAttachment)
	if err != nil {
		return false, err
	}
	if n, err := result.RowsAffected(); n == 0 {
		return false, err
	}
	t.size = e.Sequence
	t.hashes[e.Sequence] = column
	return true, nil
}

// AuditTree returns the size of a team's log, and the hashes of its tree.
func (s *DB) AuditTree(ctx context.Context, team string) (int64, tlog.HashReader, error) {
	t, err := openTree(team, func(statement string, args ...any) row { return s.row(ctx, statement, args...) })
	return t.size, t, err
}

// AuditCheckpoint returns the latest signed checkpoint of a team's log, or "".
func (s *DB) AuditCheckpoint(ctx context.Context, team string) (signed string, err error) {
	err = s.row(ctx, `SELECT coalesce(max(signed), '') FROM audit_checkpoints WHERE team_id = $1`, team).Scan(&signed)
	return signed, err
}

// SaveAuditCheckpoint replaces it.
func (s *DB) SaveAuditCheckpoint(ctx context.Context, team, signed string) error {
	return s.exec(ctx, nil, nil, `INSERT INTO audit_checkpoints (team_id, signed) VALUES ($1, $2) ON CONFLICT (team_id) DO UPDATE SET signed = $2`, team, signed)
}
