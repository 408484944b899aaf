package database

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// maxDeadlockAttempts is how often a write is tried if it deadlocks. Advisory locks are taken in order, but the row
// locks of writes that take no advisory lock are not.
const maxDeadlockAttempts = 3

// advisoryKey returns the number of the advisory lock with a name. Replicas of different releases must agree on it.
func advisoryKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// fenceKey returns the advisory lock that each write of a replica holds in shared mode. Fencing the replica takes the
// lock exclusively, so every write commits either wholly before the fencing or not at all.
func fenceKey(replica string) int64 { return advisoryKey("replica " + replica) }

func (d *postgresDialect) transact(ctx context.Context, options txOptions, fn txFunc) error {
	options.locks = options.locks.sorted()
	for _, name := range options.locks {
		unlock, err := d.localLocks.Lock(ctx, name)
		if err != nil {
			return err
		}
		defer unlock()
	}

	for attempt := 1; ; attempt++ {
		err := d.transactOnce(ctx, options, fn)
		if sqlState(err) != stateDeadlock || attempt == maxDeadlockAttempts {
			return err
		}
	}
}

func (d *postgresDialect) poolFor(mode writeMode) *sql.DB {
	switch mode {
	case singleStatement:
		return d.singleStatements
	case heartbeat:
		return d.heartbeats
	case fencing:
		return d.fencer
	default:
		return d.writer
	}
}

func (d *postgresDialect) transactOnce(ctx context.Context, options txOptions, fn txFunc) error {
	conn, err := d.poolFor(options.mode).Conn(ctx)
	if err != nil {
		return fmt.Errorf("get a connection: %w", err)
	}
	defer conn.Close()

	tx := &pgTx{Conn: conn}
	if options.mode == singleStatement || options.mode == heartbeat {
		return tx.autocommit(ctx, fn)
	}

	if err := tx.beginAndRun(ctx, options, fn); err != nil {
		_ = tx.end(ctx, "ROLLBACK") // If this fails, the connection is closed, which rolls back too.
		return err
	}
	err = tx.end(ctx, "COMMIT")
	if isConnectionError(err) {
		return d.resolveCommit(ctx, tx, err)
	}
	return err
}

// resolveCommit finds out what became of a transaction whose connection broke during its commit. It returns nil if the
// transaction was committed, commitErr if it was not, and ErrCommitUnknown if that cannot be established.
func (d *postgresDialect) resolveCommit(ctx context.Context, tx *pgTx, commitErr error) error {
	// The database has already been silent for the whole probe timeout.
	if errors.Is(commitErr, syscall.ETIMEDOUT) {
		return commitUnknown(commitErr)
	}

	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	const selectStatus = `SELECT coalesce(pg_xact_status($1::text::xid8), ''), ` + serverIncarnation
	for ctx.Err() == nil {
		var status, incarnation string
		err := queryRow(ctx, d.reader, selectStatus, tx.id)(&status, &incarnation)
		if err != nil && !isConnectionError(err) {
			break
		}
		if status == "aborted" {
			return commitErr
		}
		if status == "committed" {
			// After a crash, the ID of a transaction that never reached the disk is given to another transaction.
			if incarnation != tx.incarnation {
				break
			}
			return nil
		}
		time.Sleep(50 * time.Millisecond)
	}
	return commitUnknown(commitErr)
}

// commitUnknown keeps only the text of the cause, so that the result is not taken for a plain connection error.
func commitUnknown(cause error) error { return fmt.Errorf("%w: %s", ErrCommitUnknown, cause.Error()) }

// pgTx is a transaction. It does not use sql.Tx, which would need a round trip for each of the statements of begin.
type pgTx struct {
	*sql.Conn

	// id identifies the transaction within one incarnation of the database server.
	id          string
	incarnation string
}

// autocommit runs a write of one statement with no explicit transaction.
func (tx *pgTx) autocommit(ctx context.Context, fn txFunc) error {
	err := fn(ctx, tx)
	switch {
	case isConnectionError(err):
		return commitUnknown(err)
	case sqlState(err) == stateForeignKeyViolation:
		return ErrFenced // The replica's row was deleted during the statement.
	default:
		return err
	}
}

func (tx *pgTx) beginAndRun(ctx context.Context, options txOptions, fn txFunc) error {
	if err := tx.begin(ctx, options); err != nil {
		return err
	}
	return fn(ctx, tx)
}

// begin opens the transaction and takes its locks, in one round trip.
func (tx *pgTx) begin(ctx context.Context, options txOptions) error {
	var batch pgx.Batch
	batch.Queue(`BEGIN`)
	if !options.mode.syncsOnPostgres() {
		batch.Queue(`SET LOCAL synchronous_commit = off`)
	}
	for _, name := range options.locks {
		batch.Queue(`SELECT pg_advisory_xact_lock($1)`, advisoryKey(name))
	}
	// The fence is checked after the locks are taken. If the replica is fenced while it waits for them, the check
	// aborts the transaction, which frees the locks at once even if the replica's process is frozen.
	if options.replica != "" {
		batch.Queue(`SELECT fence($1, $2)`, escapeText(options.replica), fenceKey(options.replica))
	}
	batch.Queue(`SELECT pg_current_xact_id()::text`).QueryRow(func(r pgx.Row) error { return r.Scan(&tx.id) })

	return tx.withDriver("BEGIN", func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

// end runs COMMIT or ROLLBACK.
func (tx *pgTx) end(ctx context.Context, statement string) error {
	return tx.withDriver(statement, func(conn *pgx.Conn) error {
		tag, err := conn.Exec(ctx, statement)
		if err != nil {
			const idle = 'I'
			if conn.PgConn().TxStatus() != idle {
				_ = conn.Close(ctx) // A connection must not go back to its pool within a transaction.
			}
			return err //nolint:wrapcheck // withDriver wraps it.
		}

		// PostgreSQL answers COMMIT with ROLLBACK, and no error, if an earlier statement has failed.
		if tag.String() != statement {
			return errors.New("the transaction continued after a failed statement, and was rolled back")
		}
		return nil
	})
}

// withDriver calls fn with the underlying connection. An error is put down to the given statement.
func (tx *pgTx) withDriver(statement string, fn func(*pgx.Conn) error) error {
	err := tx.Raw(func(driverConn any) error {
		conn := driverConn.(*pgConn) //nolint:errcheck // pgConnector made the connection.
		tx.incarnation = conn.incarnation
		return fn(conn.Conn.Conn())
	})
	if err != nil {
		return statementError(statement, err)
	}
	return nil
}

func (tx *pgTx) lock(ctx context.Context, name string) error {
	return exec(ctx, tx, `SELECT pg_advisory_xact_lock($1)`, advisoryKey(name))
}

// abortWritesOf terminates the sessions that hold the replica's fence lock, and then takes that lock. PostgreSQL lets
// it terminate only sessions of its own role. It waits for any others, which the idle timeout ends soon.
func (tx *pgTx) abortWritesOf(ctx context.Context, replica string) error {
	const terminateHolders = `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $1 AND objsubid = 1
		AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()`
	if err := exec(ctx, tx, terminateHolders, fenceKey(replica)); err != nil {
		return err
	}
	return exec(ctx, tx, `SELECT pg_advisory_xact_lock($1)`, fenceKey(replica))
}
