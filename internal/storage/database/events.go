package database

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// AppendEvents adds events to their teams' audit logs. It skips an event whose DedupKey is already in a log.
//
// On SQLite it does not wait for the disk. The events survive a crash of the server at once, and a crash of the host
// from the next synced write on, such as that of a checkpoint.
//
// On PostgreSQL it waits, because the database can crash while the server and the sandboxes run on. By then a runner
// has dropped its copy of the events, and a follower of the log has moved past their sequence numbers.
func (db *DB) AppendEvents(ctx context.Context, events ...*audit.Event) error {
	options := writeOptions{mode: provisional, events: events}
	for _, e := range events {
		options.locks = append(options.locks, teamLocks(e.Team)...)
	}
	return db.groupCommit(ctx, options, func(context.Context, transaction) error { return nil })
}

const insertEventStatement = `INSERT INTO audit_events
	(team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes, content)
	VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT (once) WHERE once <> '' DO NOTHING`

// minEventsToPrepare is the number of events from which a prepared statement saves more than its round trips cost.
const minEventsToPrepare = 8

// eventAppender appends events within one transaction.
type eventAppender struct {
	tx transaction
	// prepared is insertEventStatement, or nil if that was not worth preparing.
	prepared *sql.Stmt
	trees    map[string]*auditTree
}

// appendEvents returns the events that were not already in the log.
func appendEvents(ctx context.Context, tx transaction, events []*audit.Event) (added []*audit.Event, err error) {
	appender := eventAppender{tx: tx, trees: map[string]*auditTree{}}
	if len(events) >= minEventsToPrepare {
		appender.prepared, err = tx.PrepareContext(ctx, insertEventStatement)
		if err != nil {
			return nil, statementError(insertEventStatement, err)
		}
		defer appender.prepared.Close()
	}

	for _, e := range events {
		isNew, err := appender.append(ctx, e)
		if err != nil {
			return nil, err
		}
		if isNew {
			added = append(added, e)
		}
	}
	return added, nil
}

// append numbers an event and inserts it.
func (a *eventAppender) append(ctx context.Context, e *audit.Event) (isNew bool, err error) {
	tree, err := a.tree(ctx, e.Team)
	if err != nil {
		return false, err
	}

	e.Version = audit.FormatVersion
	e.Sequence = tree.size + 1
	leaf, err := e.Leaf()
	if err != nil {
		return false, fmt.Errorf("encode an audit event: %w", err)
	}
	hashes, err := tree.hashesForNext(leaf)
	if err != nil {
		return false, err
	}

	isNew, err = a.insert(ctx, e.Team, e.Sequence, micros(e.Time), e.Type, e.Sandbox, e.Actor, e.Outcome, e.DedupKey,
		string(leaf), hashes, e.EncryptedAttachment)
	if isNew {
		tree.grow(hashes)
	}
	return isNew, err
}

func (a *eventAppender) tree(ctx context.Context, team string) (*auditTree, error) {
	if tree := a.trees[team]; tree != nil {
		return tree, nil
	}
	tree, err := loadAuditTree(team, func(statement string, args ...any) row {
		return queryRow(ctx, a.tx, statement, args...)
	})
	if err != nil {
		return nil, err
	}
	a.trees[team] = tree
	return tree, nil
}

func (a *eventAppender) insert(ctx context.Context, args ...any) (inserted bool, err error) {
	var result sql.Result
	if a.prepared != nil {
		result, err = a.prepared.ExecContext(ctx, args...)
	} else {
		result, err = a.tx.ExecContext(ctx, insertEventStatement, args...)
	}
	if err != nil {
		return false, statementError(insertEventStatement, err)
	}

	count, err := result.RowsAffected()
	if err != nil {
		return false, statementError(insertEventStatement, err)
	}
	return count > 0, nil
}
