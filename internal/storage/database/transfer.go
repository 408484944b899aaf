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

// ErrNotEmpty is the error of a copy to a database that a server has used.
var ErrNotEmpty = errors.New("the database has records")

const selectHasRecords = `SELECT
	EXISTS (SELECT 1 FROM teams) OR EXISTS (SELECT 1 FROM sealers) OR EXISTS (SELECT 1 FROM replicas)`

// uncopiedTables describe the database itself or the processes that use it.
var uncopiedTables = []string{"goose_db_version", "sqlite_sequence", "replicas", "leases", "volume_writers"}

// HasRecords reports whether a server has ever used the database.
func (db *DB) HasRecords(ctx context.Context) (found bool, err error) {
	err = db.readRow(ctx, selectHasRecords)(&found)
	return found, err
}

// CopyTo copies a SQLite database, which nothing may be writing to, into the PostgreSQL database at a URL, and returns
// the number of rows. OpenPostgres must have created the target's tables.
//
// The copy is one transaction, which commits only if every row reads back the same. It fails with ErrNotEmpty if the
// target has records.
func (db *DB) CopyTo(ctx context.Context, url string) (rows int64, err error) {
	tables, err := db.tablesToCopy(ctx)
	if err != nil {
		return 0, err
	}
	config, err := parsePostgresURL(url)
	if err != nil {
		return 0, err
	}
	// postgresDialer would drop the connection to a server that is merely slow to read a large copy.
	config.DialFunc = (&net.Dialer{Timeout: probeTimeout}).DialContext
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return 0, translatePostgresError(err)
	}
	defer conn.Close(ctx)

	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
		rows, err = db.copyTables(ctx, tx, tables)
		return err
	})
	if isConnectionError(err) {
		return 0, translatePostgresError(err)
	}
	if err != nil {
		return 0, fmt.Errorf("copy the records: %w", err)
	}
	return rows, nil
}

// tablesToCopy lists the SQLite database's tables so that each comes after the tables that it refers to.
func (db *DB) tablesToCopy(ctx context.Context) ([]string, error) {
	var ordered []string
	seen := slices.Clone(uncopiedTables)

	// visit adds the tables that a query names.
	var visit func(statement string, args ...any) error
	visit = func(statement string, args ...any) error {
		names, err := readAll(ctx, db, scanText, statement, args...)
		if err != nil {
			return err
		}
		for _, name := range names {
			if slices.Contains(seen, *name) {
				continue
			}
			seen = append(seen, *name)
			if err := visit(`SELECT "table" FROM pragma_foreign_key_list($1)`, *name); err != nil {
				return err
			}
			ordered = append(ordered, *name)
		}
		return nil
	}

	err := visit(`SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'`)
	return ordered, err
}

func (db *DB) copyTables(ctx context.Context, tx pgx.Tx, tables []string) (total int64, err error) {
	tableList := strings.Join(tables, ", ")
	// The replicas table is locked too, so that no server can join during the copy.
	prepare := syncCommit + tracksCommands + `SET LOCAL statement_timeout = 0;
		SET LOCAL idle_in_transaction_session_timeout = '1min';
		LOCK replicas, ` + tableList + ` IN EXCLUSIVE MODE`
	if _, err := tx.Exec(ctx, prepare); err != nil {
		return 0, fmt.Errorf("lock the tables: %w", err)
	}
	var hasRecords bool
	if err := tx.QueryRow(ctx, selectHasRecords).Scan(&hasRecords); err != nil {
		return 0, fmt.Errorf("check that the target is empty: %w", err)
	}
	if hasRecords {
		return 0, ErrNotEmpty
	}

	for _, name := range tables {
		rows, err := db.copyTable(ctx, tx, name)
		if err != nil {
			return 0, fmt.Errorf("the table %s: %w", name, err)
		}
		total += rows
	}

	if _, err := tx.Exec(ctx, `ANALYZE `+tableList); err != nil {
		return 0, fmt.Errorf("analyze the tables: %w", err)
	}
	return total, nil
}

func (db *DB) copyTable(ctx context.Context, tx pgx.Tx, name string) (rows int64, err error) {
	c, err := newTableCopy(ctx, tx, name)
	if err != nil {
		return 0, err
	}
	sent, err := c.send(ctx, db.reader, tx)
	if err != nil {
		return 0, err
	}
	stored, err := c.readBack(ctx, tx)
	if err != nil {
		return 0, err
	}

	if sent != stored {
		return 0, fmt.Errorf("%d rows were sent, and the %d rows that were read back differ", sent.rows, stored.rows)
	}
	return sent.rows, nil
}

// tableCopy is the copy of one table.
type tableCopy struct {
	name        string
	columnNames []string
	// columnTypes are PostgreSQL's names for the types.
	columnTypes []string
	// values holds the current row, and dest has a pointer to each of its elements.
	values []any
	dest   []any
}

func newTableCopy(ctx context.Context, tx pgx.Tx, name string) (*tableCopy, error) {
	const describe = `SELECT attname::text, atttypid::regtype::text FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`
	c := &tableCopy{name: name}
	var columnName, columnType string
	rows, _ := tx.Query(ctx, describe, name) // ForEachRow returns the query's error.
	_, err := pgx.ForEachRow(rows, []any{&columnName, &columnType}, func() error {
		c.columnNames = append(c.columnNames, columnName)
		c.columnTypes = append(c.columnTypes, columnType)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the columns: %w", err)
	}

	c.values = make([]any, len(c.columnNames))
	for i := range c.values {
		c.dest = append(c.dest, &c.values[i])
	}
	return c, nil
}

func (c *tableCopy) selectAll() string {
	return `SELECT "` + strings.Join(c.columnNames, `", "`) + `" FROM ` + c.name
}

func (c *tableCopy) send(ctx context.Context, source *sql.DB, tx pgx.Tx) (rowChecksum, error) {
	var sent rowChecksum
	rows, err := source.QueryContext(ctx, c.selectAll())
	if err != nil {
		return sent, fmt.Errorf("read the rows: %w", err)
	}
	defer rows.Close()

	next := func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		if err := c.scanAndConvert(rows.Scan); err != nil {
			return nil, err
		}
		sent.add(c.values)
		return c.values, nil
	}
	if _, err := tx.CopyFrom(ctx, pgx.Identifier{c.name}, c.columnNames, pgx.CopyFromFunc(next)); err != nil {
		return sent, fmt.Errorf("send the rows: %w", err)
	}
	return sent, nil
}

func (c *tableCopy) scanAndConvert(scan row) error {
	if err := scan(c.dest...); err != nil {
		return err
	}
	for i, value := range c.values {
		if value == nil {
			continue
		}
		converted, err := convertForPostgres(value, c.columnTypes[i])
		if err != nil {
			return err
		}
		c.values[i] = converted
	}
	return nil
}

func (c *tableCopy) readBack(ctx context.Context, tx pgx.Tx) (rowChecksum, error) {
	var stored rowChecksum
	rows, _ := tx.Query(ctx, c.selectAll()) // ForEachRow returns the query's error.
	_, err := pgx.ForEachRow(rows, c.dest, func() error {
		stored.add(c.values)
		return nil
	})
	if err != nil {
		return stored, fmt.Errorf("read the rows back: %w", err)
	}
	return stored, nil
}

// convertForPostgres converts a value from SQLite, where any column can hold any type, to the type of its column.
func convertForPostgres(value any, columnType string) (any, error) {
	switch columnType {
	case "text":
		text, err := convertTo[string](value)
		return escapeText(text), err
	case "bytea":
		content, err := convertTo[[]byte](value)
		return append([]byte{}, content...), err // A nil slice would be stored as NULL.
	case "boolean":
		return convertTo[bool](value)
	case "double precision":
		return convertTo[float64](value)
	default:
		return convertTo[int64](value)
	}
}

func convertTo[T any](value any) (T, error) {
	var converted sql.Null[T]
	if err := converted.Scan(value); err != nil {
		return converted.V, fmt.Errorf("convert a value: %w", err)
	}
	return converted.V, nil
}

// rowChecksum is a checksum of a set of rows that does not depend on their order.
type rowChecksum struct {
	rows int64
	sum  uint64
}

func (c *rowChecksum) add(values []any) {
	digest := sha256.New()
	for _, value := range values {
		if content, ok := value.([]byte); ok {
			_, _ = fmt.Fprintf(digest, "%d %s", len(content), content)
		} else {
			_, _ = fmt.Fprintf(digest, "%#v,", value)
		}
	}
	c.rows++
	c.sum += binary.BigEndian.Uint64(digest.Sum(nil))
}
