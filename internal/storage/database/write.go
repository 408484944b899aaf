package database

import (
	"context"
	"database/sql"
	"slices"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// lockSet names the locks that a write holds, against every process, from before its first read until its commit.
// A write that checks something first takes its team's lock. A write of independent statements needs no lock.
//
// Replicas of different releases must agree on the names.
type lockSet []string

func teamLocks(teams ...string) lockSet {
	var locks lockSet
	for _, team := range teams {
		locks = append(locks, "team "+team)
	}
	return locks
}

// sorted returns each lock once, in the order in which every write takes them.
func (l lockSet) sorted() lockSet { return slices.Compact(slices.Sorted(slices.Values(l))) }

// writeMode says how durable a write is, and which connections it uses.
type writeMode int

const (
	// synced waits for the disk.
	synced writeMode = iota
	// unsynced does not wait for the disk. The write is durable once a later synced write is.
	unsynced
	// provisional is for a write that matters only while the guests are alive, or once a synced write depends on it.
	// It is unsynced on SQLite, which can lose the write only in a crash of the host that kills the guests too.
	// It is synced on PostgreSQL, which can crash by itself.
	provisional
	// singleStatement is unsynced, takes no locks and, on PostgreSQL, opens no transaction. The write must change rows
	// in only one statement, and that statement must itself depend on the replica's row.
	singleStatement
	// heartbeat is singleStatement on connections that other writes cannot use up.
	heartbeat
	// fencing is synced, on a connection that other writes cannot use up.
	fencing
)

func (m writeMode) syncsOnSQLite() bool { return m == synced || m == fencing }

func (m writeMode) syncsOnPostgres() bool { return m.syncsOnSQLite() || m == provisional }

// writeOptions describe a write. The zero value is a synced write with no locks and no events.
type writeOptions struct {
	mode  writeMode
	locks lockSet
	// events are appended to the audit log in the same transaction, under their teams' locks.
	events []*audit.Event
}

// txOptions describe a transaction to a dialect.
type txOptions struct {
	mode  writeMode
	locks lockSet
	// replica, if set, must have its row until the commit, or the transaction fails with ErrFenced.
	replica string
}

// transaction is an open transaction.
type transaction interface {
	querier
	execer
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)

	// lock takes one more lock. To rule out a deadlock, it must be a lock that no write takes at its start.
	lock(ctx context.Context, name string) error
	// abortWritesOf aborts a replica's open transactions, and blocks its new ones until this transaction ends.
	abortWritesOf(ctx context.Context, replica string) error
}

// txFunc is the body of a write. It may run more than once, as when the database rolls it back to break a deadlock.
type txFunc func(context.Context, transaction) error

// statementFunc returns the body of a write that is one statement.
func statementFunc(statement string, args ...any) txFunc {
	return func(ctx context.Context, tx transaction) error { return exec(ctx, tx, statement, args...) }
}

// write commits both what fn does and the audit events that describe it, or neither.
func (db *DB) write(ctx context.Context, options writeOptions, fn txFunc) error {
	locks := slices.Clone(options.locks)
	for _, e := range options.events {
		locks = append(locks, teamLocks(e.Team)...)
	}

	var added []*audit.Event
	body := func(ctx context.Context, tx transaction) (err error) {
		if err := fn(ctx, tx); err != nil {
			return err
		}
		added, err = db.recordEvents(ctx, tx, options.events)
		return err
	}
	err := db.dialect.run(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return db.dialect.transact(ctx, txOptions{mode: options.mode, locks: locks, replica: db.replica}, body)
	})
	if err != nil {
		return err
	}

	if len(added) > 0 && db.OnEvents != nil {
		db.OnEvents(added)
	}
	return nil
}

// recordEvents appends events to the audit log, with all that follows from them. It returns the events that are new.
func (db *DB) recordEvents(ctx context.Context, tx transaction, events []*audit.Event) ([]*audit.Event, error) {
	for _, e := range events {
		if request := e.CompletesRequest; request != nil {
			if err := finishIdempotentRequest(ctx, tx, request.Team, request.Key); err != nil {
				return nil, err
			}
		}
	}

	added, err := appendEvents(ctx, tx, events)
	if err != nil {
		return nil, err
	}
	if err := insertStartedCommands(ctx, tx, added); err != nil {
		return nil, err
	}
	if err := markEndedCommands(ctx, tx, events); err != nil {
		return nil, err
	}
	return added, db.meterTraffic(ctx, tx, added)
}

// writeForTeam makes a synced write under a team's lock.
func (db *DB) writeForTeam(ctx context.Context, team string, events []*audit.Event, fn txFunc) error {
	return db.write(ctx, writeOptions{locks: teamLocks(team), events: events}, fn)
}

// exec makes a write of one statement.
func (db *DB) exec(ctx context.Context, options writeOptions, statement string, args ...any) error {
	return db.write(ctx, options, statementFunc(statement, args...))
}
