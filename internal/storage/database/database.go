// Package database stores the server's records in SQLite or PostgreSQL. It runs in the server, and in the CLI's
// migrate command.
//
// Queries are written once, in the SQL that both databases accept. A dialect supplies what differs: how to connect,
// the migrations, how concurrent writes are kept apart, and what the driver's errors mean.
//
// Every write is one transaction, which also appends the audit events that describe it and charges the usage that
// follows from it. On SQLite writes run one at a time. On PostgreSQL a write first takes advisory locks, usually its
// team's, and a replica's write commits only if that replica has not been fenced.
//
// Reads and writes ignore the cancellation of their context. Canceling a read would cost a connection, and canceling
// a write would leave the caller unsure whether it was committed.
package database

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/metering"
)

// The errors that callers act on.
var (
	ErrNotFound         = errors.New("no such record")
	ErrExists           = errors.New("the ID or name is taken")
	ErrStale            = errors.New("the record has changed since it was read")
	ErrTooManySandboxes = errors.New("too many sandboxes are running")
	ErrInUse            = errors.New("the record is in use")
	ErrNoVolume         = errors.New("no such volume")
	ErrCondemned        = errors.New("a pack has been marked for deletion")
	ErrLegalHold        = errors.New("the team is under a legal hold")
	ErrDamaged          = errors.New("the database is damaged")

	// ErrParentGone refuses a pending snapshot whose parent has been abandoned. Its files refer to that parent's.
	ErrParentGone = errors.New("the snapshot's parent has been abandoned")

	// ErrCommitUnknown accompanies an errdefs.Unavailable error if the connection was lost during a commit.
	ErrCommitUnknown = errors.New("the write may or may not have been committed")

	// ErrFenced is the error of every write by a replica that the other replicas have fenced.
	ErrFenced error = errdefs.New(errdefs.Unavailable,
		"this server replica was unresponsive for too long, and other replicas have taken over its work").
		WithHint("try again")
)

// DB is an open database. A write is on disk when its method returns, unless the method says otherwise.
type DB struct {
	// OnEvents is called after each commit with the audit events that it added. Set it before the first write.
	OnEvents func([]*audit.Event)
	// Prices are the rates at which usage is charged. Set them before the first write.
	Prices metering.Prices

	dialect dialect
	reader  *sql.DB
	// heartbeatReader serves the reads of a heartbeat, which must not queue behind slow queries.
	heartbeatReader *sql.DB
	commitQueue     *commitQueue
	// replica is the ID that was given to Join, if any.
	replica string

	// cipher encrypts users' variables, once replicasUpgraded says that every server can decrypt them.
	cipher           Cipher
	replicasUpgraded *atomic.Bool
}

// dialect is what differs between SQLite and PostgreSQL.
type dialect interface {
	// run makes a call to the database, and translates the driver's errors into this package's.
	// It may repeat the call, and it aborts the call if the database stops answering.
	run(ctx context.Context, call func(context.Context) error) error
	// transact runs fn in a transaction, and commits unless fn fails.
	transact(ctx context.Context, options txOptions, fn txFunc) error
	// scrub rewrites the database's files, which erases deleted rows and the earlier versions of rows.
	scrub(ctx context.Context) error
	close() error
}

func newDB(d dialect, reader, heartbeatReader *sql.DB) *DB {
	return &DB{
		dialect:          d,
		reader:           reader,
		heartbeatReader:  heartbeatReader,
		commitQueue:      &commitQueue{},
		replicasUpgraded: &atomic.Bool{},
	}
}

// Close closes the connections.
func (db *DB) Close() error { return db.dialect.close() }

// Now returns the current time at the precision at which times are stored.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }
