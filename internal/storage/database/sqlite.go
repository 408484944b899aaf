package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"sync/atomic"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// OpenSQLite opens or creates the database at an absolute path.
func OpenSQLite(ctx context.Context, path string) (*DB, error) {
	// Made here for its mode, which SQLite's side files copy.
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	_ = f.Close()
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)", "secure_delete(FAST)"},
		"_txlock": {"immediate"},
	}.Encode()}
	d := &sqliteDialect{}
	if d.ballast, err = openBallast(path); err != nil {
		return nil, err
	}
	if d.writer, err = openKeeping(source.String()); err != nil {
		return nil, err
	}
	if d.reader, err = openKeeping(source.String()); err != nil {
		return nil, err
	}
	// Writers queue here, and not in SQLite, which would have them sleep and retry.
	d.writer.SetMaxOpenConns(1)
	d.reader.SetMaxOpenConns(4)
	d.reader.SetMaxIdleConns(4)
	if err := migrate(ctx, d.writer, goose.DialectSQLite3, "sqlite"); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s: %w", path, err), d.close())
	}
	return &DB{dialect: d, reader: d.reader, pulse: d.reader, queues: &queues{}, replicasUpgraded: &atomic.Bool{}}, nil
}

// sqliteDialect makes one write at a time, so it needs no locks.
type sqliteDialect struct {
	reader, writer *sql.DB
	ballast        *diskspace.Ballast
}

func (d *sqliteDialect) close() error {
	return errors.Join(d.reader.Close(), d.writer.Close(), d.ballast.Close())
}

func (d *sqliteDialect) attend(ctx context.Context, call func(context.Context) error) error {
	err := call(ctx)
	for isDiskFull(err) && d.ballast.Release(ballastStep) {
		err = call(ctx)
	}
	d.ballast.Refill()
	switch e, ok := errors.AsType[*sqlite.Error](err); {
	case !ok:
	case e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE || e.Code() == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY:
		return ErrExists
	case isDiskFull(err):
		// As an outage, which calls retry and keepers see out.
		return errdefs.New(errdefs.Unavailable, "the database's disk is full").
			WithHint("free some space in the server's home; `paddock rm` and `paddock storage gc` still work")
	}
	return err
}

func (d *sqliteDialect) transact(ctx context.Context, t terms, fn step) error {
	conn, err := d.writer.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	durability := "PRAGMA synchronous = NORMAL"
	if t.mode.waitsForDisk() && t.mode != provisional {
		durability = "PRAGMA synchronous = FULL"
	}
	if _, err := conn.ExecContext(ctx, durability); err != nil {
		return err
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // harmless after a commit
	if t.replica != "" {
		if err := checkMember(ctx, tx, t.replica); err != nil {
			return err
		}
	}
	if err := fn(ctx, sqliteTx{tx}); err != nil {
		return err
	}
	return tx.Commit()
}

type sqliteTx struct{ *sql.Tx }

func (sqliteTx) lock(context.Context, string) error { return nil }

func (sqliteTx) evict(context.Context, string) error { return nil }
