package store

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
)

// OpenSQLite opens or creates the database at an absolute path.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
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
	s := &Store{isDuplicate: isSQLiteDuplicate, synced: "PRAGMA synchronous = FULL", unsynced: "PRAGMA synchronous = NORMAL"}
	if s.writer, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	if s.reader, err = sql.Open("sqlite", source.String()); err != nil {
		return nil, err
	}
	// Writers queue here, and not in SQLite, which would have them sleep and retry.
	s.writer.SetMaxOpenConns(1)
	s.reader.SetMaxOpenConns(4)
	s.reader.SetMaxIdleConns(4)
	if err := s.migrate(ctx, goose.DialectSQLite3, "sqlite"); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s: %w", path, err), s.Close())
	}
	return s, nil
}

func isSQLiteDuplicate(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && (e.Code() == sqlite3.SQLITE_CONSTRAINT_UNIQUE || e.Code() == sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY)
}
