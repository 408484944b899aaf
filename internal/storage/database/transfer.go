package database

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ErrNotEmpty is a database that has been used.
var ErrNotEmpty = errors.New("the database has records")

const selectOccupied = `SELECT EXISTS (SELECT 1 FROM teams) OR EXISTS (SELECT 1 FROM sealers) OR EXISTS (SELECT 1 FROM replicas)`

// HasRecords reports whether a server has ever used the database.
func (s *DB) HasRecords(ctx context.Context) (occupied bool, err error) {
	err = s.row(ctx, selectOccupied).Scan(&occupied)
	return occupied, err
}

// stay are the tables that are not copied, since they describe the database itself or the processes that use it.
var stay = []string{"goose_db_version", "sqlite_sequence", "replicas", "leases", "volume_writers"}

// CopyTo copies the records of a SQLite store that nothing is writing to a database that OpenPostgres has made ready, and counts them.
// It is one transaction, which commits only if every row reads back the same. It fails with ErrOccupied.
func (s *DB) CopyTo(ctx context.Context, url string) (records int64, err error) {
	tables, err := s.tables(ctx)
	if err != nil {
		return 0, err
	}
	config, err := parsePostgresURL(url)
	if err != nil {
		return 0, err
	}
	// Our own dialer would take a server that is slow to read for one that is away.
	config.DialFunc = (&net.Dialer{Timeout: patience}).DialContext
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, explain(err)
	}
	defer conn.Close(ctx)
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, durable+`SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min';
			LOCK replicas, `+strings.Join(tables, ", ")+` IN EXCLUSIVE MODE`)
		var occupied bool
		if err == nil {
			err = tx.QueryRow(ctx, selectOccupied).Scan(&occupied)
		}
		if err != nil {
			return err
		} else if occupied {
			return ErrNotEmpty
		}
		for _, table := range tables {
			rows, err := s.copyTable(ctx, tx, table)
			records += rows
			if err != nil {
				return fmt.Errorf("the table %s: %w", table, err)
			}
		}
		_, err = tx.Exec(ctx, `ANALYZE `+strings.Join(tables, ", "))
		return err
	})
	if isAway(err) {
		err = explain(err)
	}
	return records, err
}

// tables lists each after those that it refers to.
func (s *DB) tables(ctx context.Context) (ordered []string, err error) {
	seen := slices.Clone(stay)
	var add func(statement string, args ...any) error
	add = func(statement string, args ...any) error {
		names, err := all(ctx, s, scanText, statement, args...)
		for i := 0; i < len(names) && err == nil; i++ {
			if name := *names[i]; !slices.Contains(seen, name) {
				seen = append(seen, name)
				err = add(`SELECT "table" FROM pragma_foreign_key_list($1)`, name)
				ordered = append(ordered, name)
			}
		}
		return err
	}
	err = add(`SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`)
	return ordered, err
}

// tally sums up rows, in whatever order they come.
type tally struct {
	rows int64
	sum  uint64
}

func (t *tally) add(row []any) {
	digest := sha256.New()
	for _, value := range row {
		if content, ok := value.([]byte); ok {
			_, _ = fmt.Fprintf(digest, "%d %s", len(content), content)
		} else {
			_, _ = fmt.Fprintf(digest, "%#v,", value)
		}
	}
	t.rows = t.rows + 1
	t.sum = t.sum + binary.BigEndian.Uint64(digest.Sum(nil))
}

type column struct{ Name, Type string }

// convert gives one of SQLite's values, which may be of any type, that of the column.
func (c column) convert(value any) (any, error) {
	if value == nil {
		return value, nil
	}
	switch c.Type {
	case "text":
		text, err := as[string](value)
		return escapeText(text), err
	case "bytea":
		content, err := as[[]byte](value)
		return append([]byte{}, content...), err // an empty one is not NULL
	case "boolean":
		return as[bool](value)
	case "double precision":
		return as[float64](value)
	}
	return as[int64](value)
}

func as[T any](value any) (T, error) {
	var converted sql.Null[T]
	err := converted.Scan(value)
	return converted.V, err
}

func (s *DB) copyTable(ctx context.Context, tx pgx.Tx, table string) (int64, error) {
	described, _ := tx.Query(ctx, `SELECT attname::text, atttypid::regtype::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`, table)
	columns, err := pgx.CollectRows(described, pgx.RowToStructByPos[column])
	if err != nil {
		return 0, err
	}
	names := make([]string, len(columns))
	row := make([]any, len(columns))
	into := make([]any, len(columns))
	for i, c := range columns {
		names[i] = c.Name
		into[i] = &row[i]
	}
	selectAll := `SELECT "` + strings.Join(names, `", "`) + `" FROM ` + table //nolint:gosec // they are our schema's names
	rows, err := s.reader.QueryContext(ctx, selectAll)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	var sent, stored tally
	_, err = tx.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(into...)
		for i := 0; i < len(row) && err == nil; i++ {
			row[i], err = columns[i].convert(row[i])
		}
		sent.add(row)
		return row, err
	}))
	if err != nil {
		return 0, err
	}
	copied, _ := tx.Query(ctx, selectAll)
	_, err = pgx.ForEachRow(copied, into, func() error {
		stored.add(row)
		return nil
	})
	if err == nil && sent != stored {
		err = fmt.Errorf("%d rows were sent, and the %d that came back differ", sent.rows, stored.rows)
	}
	return sent.rows, err
}
