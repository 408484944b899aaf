package database

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
)

// lockKey is the number of an advisory lock. Replicas of different releases must agree on it.
func lockKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// fenceKey is the lock that each of a replica's writes shares, and that deposing it takes.
func fenceKey(replica string) int64 { return lockKey("replica " + replica) }

// deadlockTries is how often a write is tried. Locks are taken in order, but rows that are changed with no lock are not.
const deadlockTries = 3

func (d *postgres) transact(ctx context.Context, t terms, fn step) error {
	var keys []int64
	for _, name := range slices.Compact(slices.Sorted(slices.Values(t.locks))) {
		leave, err := d.gates.enter(ctx, name)
		if err != nil {
			return err
		}
		defer leave()
		keys = append(keys, lockKey(name))
	}
	for try := 1; ; try++ {
		if err := d.try(ctx, t, keys, fn); codeOf(err) != codeDeadlock || try == deadlockTries {
			return err
		}
	}
}

func (d *postgres) poolFor(m mode) *sql.DB {
	switch m {
	case single:
		return d.singles
	case beating:
		return d.pulse
	case deposing:
		return d.deposer
	default:
		return d.writer
	}
}

func (d *postgres) try(ctx context.Context, t terms, keys []int64, fn step) error {
	conn, err := d.poolFor(t.mode).Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	tx := &pgTx{Conn: conn}
	if t.mode == single || t.mode == beating {
		if err = fn(ctx, tx); isAway(err) {
			return unsure(err)
		} else if codeOf(err) == codeNoParent {
			return ErrFenced
		}
		return err
	}
	if err = tx.begin(ctx, t, keys); err == nil {
		err = fn(ctx, tx)
	}
	if err != nil {
		_ = tx.end(ctx, "ROLLBACK") // if it fails, the connection is dropped
		return err
	}
	if err = tx.end(ctx, "COMMIT"); isAway(err) {
		return d.outcome(ctx, tx, err)
	}
	return err
}

// pgTx is not a sql.Tx, whose start would take a round trip for each statement.
type pgTx struct {
	*sql.Conn

	// id is the transaction's, in one life of the server.
	id, life string
}

func (tx *pgTx) raw(fn func(*pgx.Conn) error) error {
	return tx.Raw(func(driver any) error {
		conn := driver.(*pgConn) //nolint:errcheck // our connector made it
		tx.life = conn.life
		return fn(conn.Conn.Conn())
	})
}

// begin passes the fence last, so that a deposed replica that was waiting for locks drops them at once, even if it is frozen.
func (tx *pgTx) begin(ctx context.Context, t terms, keys []int64) error {
	var batch pgx.Batch
	batch.Queue(`BEGIN`)
	if !t.mode.waitsForDisk() {
		batch.Queue(`SET LOCAL synchronous_commit = off`)
	}
	for _, key := range keys {
		batch.Queue(`SELECT pg_advisory_xact_lock($1)`, key)
	}
	if t.replica != "" {
		batch.Queue(`SELECT fence($1, $2)`, escapeText(t.replica), fenceKey(t.replica))
	}
	batch.Queue(`SELECT pg_current_xact_id()::text`).QueryRow(func(row pgx.Row) error { return row.Scan(&tx.id) })
	return tx.raw(func(conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

func (tx *pgTx) end(ctx context.Context, statement string) error {
	return tx.raw(func(conn *pgx.Conn) error {
		tag, err := conn.Exec(ctx, statement)
		if err != nil && conn.PgConn().TxStatus() != 'I' {
			_ = conn.Close(ctx)
		} else if err == nil && tag.String() != statement {
			return errors.New("a write went on past a statement that failed, and was undone")
		}
		return err
	})
}

func (tx *pgTx) lock(ctx context.Context, name string) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, lockKey(name))
	return err
}

// evict can end only the sessions of its own role. It waits for any others, which cannot stay idle for long.
func (tx *pgTx) evict(ctx context.Context, replica string) error {
	_, err := tx.ExecContext(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $1 AND objsubid = 1
		AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid()`, fenceKey(replica))
	if err == nil {
		_, err = tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, fenceKey(replica))
	}
	return err
}

// gates queue a process's writes by lock before they take a connection, so that one busy team cannot take them all.
type gates struct {
	mu   sync.Mutex
	open map[string]*gate
}

type gate struct {
	turn  chan struct{}
	users int
}

func (g *gates) enter(ctx context.Context, name string) (leave func(), err error) {
	queue := g.count(name, 1)
	select {
	case queue.turn <- struct{}{}:
		return func() {
			<-queue.turn
			g.count(name, -1)
		}, nil
	case <-ctx.Done():
		g.count(name, -1)
		return nil, ctx.Err()
	}
}

// count keeps a gate for as long as it has users.
func (g *gates) count(name string, more int) *gate {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = map[string]*gate{}
	}
	queue := g.open[name]
	if queue == nil {
		queue = &gate{turn: make(chan struct{}, 1)}
		g.open[name] = queue
	}
	queue.users += more
	if queue.users == 0 {
		delete(g.open, name)
	}
	return queue
}
