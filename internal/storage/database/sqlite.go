package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

const sqliteReaders = 4

// sqliteDialect is the dialect of a database that one process uses. It runs one write at a time, and so needs no locks.
type sqliteDialect struct {
	reader  *sql.DB
	writer  *sql.DB
	ballast *diskspace.Ballast
}

// OpenSQLite opens or creates the SQLite database at an absolute path, and brings its schema up to date.
func OpenSQLite(ctx context.Context, path string) (*DB, error) {
	// The file is created here to keep it private. SQLite gives its side files the same permissions.
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = file.Close()

	connector, err := newCachingConnector(sqliteURL(path))
	if err != nil {
		return nil, err
	}
	ballast, err := openBallast(path)
	if err != nil {
		return nil, err
	}
	d := &sqliteDialect{reader: sql.OpenDB(connector), writer: sql.OpenDB(connector), ballast: ballast}
	// With one connection, writers queue in database/sql. SQLite itself would make them sleep and retry.
	d.writer.SetMaxOpenConns(1)
	d.reader.SetMaxOpenConns(sqliteReaders)
	d.reader.SetMaxIdleConns(sqliteReaders)

	if err := migrate(ctx, d.writer, goose.DialectSQLite3, "sqlite"); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s: %w", path, err), d.close())
	}
	return newDB(d, d.reader, d.reader), nil
}

func sqliteURL(path string) string {
	options := url.Values{
		"_pragma": {
			"busy_timeout(10000)",
			"journal_mode(WAL)",
			"synchronous(FULL)",
			"foreign_keys(ON)",
			"secure_delete(FAST)",
		},
		"_txlock": {"immediate"},
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}
	return source.String()
}

func (d *sqliteDialect) close() error {
	return errors.Join(d.reader.Close(), d.writer.Close(), d.ballast.Close())
}

func (d *sqliteDialect) run(ctx context.Context, call func(context.Context) error) error {
	err := call(ctx)
	for isDiskFull(err) && d.ballast.Release(ballastStep) {
		err = call(ctx)
	}
	d.ballast.Refill()

	switch {
	case hasSQLiteCode(err, sqlite3.SQLITE_CONSTRAINT_UNIQUE), hasSQLiteCode(err, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY):
		return ErrExists
	case isDiskFull(err):
		// A full disk is reported as an outage, because clients retry those and supervisors wait them out.
		return errdefs.New(errdefs.Unavailable, "the database's disk is full").
			WithHint("free some space in the server's home; `paddock rm` and `paddock storage gc` still work")
	default:
		return err
	}
}

func hasSQLiteCode(err error, code int) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code() == code
}

func isDiskFull(err error) bool {
	return hasSQLiteCode(err, sqlite3.SQLITE_FULL) || hasSQLiteCode(err, sqlite3.SQLITE_IOERR_SHMSIZE)
}

func (d *sqliteDialect) transact(ctx context.Context, options txOptions, fn txFunc) error {
	conn, err := d.writer.Conn(ctx)
	if err != nil {
		return fmt.Errorf("get a connection: %w", err)
	}
	defer conn.Close()

	durability := "PRAGMA synchronous = NORMAL"
	if options.mode.syncsOnSQLite() {
		durability = "PRAGMA synchronous = FULL"
	}
	if err := exec(ctx, conn, durability); err != nil {
		return err
	}

	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit.

	if options.replica != "" {
		if err := checkNotFenced(ctx, tx, options.replica); err != nil {
			return err
		}
	}
	if err := fn(ctx, sqliteTx{tx}); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return fmt.Errorf("commit a transaction: %w", err)
	}
	return nil
}

func (d *sqliteDialect) scrub(ctx context.Context) error {
	if err := exec(ctx, d.writer, `VACUUM`); err != nil {
		return err
	}

	var busy, loggedPages, movedPages int
	if err := queryRow(ctx, d.writer, `PRAGMA wal_checkpoint(TRUNCATE)`)(&busy, &loggedPages, &movedPages); err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("another connection is reading the write-ahead log")
	}
	return nil
}

// sqliteTx is the only open write, so it has nothing to lock and nothing to abort.
type sqliteTx struct{ *sql.Tx }

func (sqliteTx) lock(context.Context, string) error          { return nil }
func (sqliteTx) abortWritesOf(context.Context, string) error { return nil }
