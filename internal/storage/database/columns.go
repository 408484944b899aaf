package database

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// column pairs the name of a column with its value. If the value is a pointer to a field, a timeColumn or a
// jsonColumn, the same pair serves for reading and for writing.
type column struct {
	name  string
	value any
}

// table maps a type of record to a table. Each column is named once, beside its field, so no statement depends on
// two lists being in the same order.
type table[T any] struct {
	name    string
	columns func(*T) []column
	// selectWhere is a query for whole records, up to and including its WHERE.
	selectWhere string
}

func newTable[T any](name string, columns func(*T) []column) table[T] {
	return table[T]{
		name:        name,
		columns:     columns,
		selectWhere: `SELECT ` + columnNames(columns(new(T))) + ` FROM ` + name + ` WHERE `,
	}
}

// scan reads a row of selectWhere.
func (t table[T]) scan(scan row) (*T, error) {
	record := new(T)
	err := scan(columnValues(t.columns(record))...)
	return record, err
}

// find returns the first record that meets a condition, or fails with ErrNotFound.
func (t table[T]) find(ctx context.Context, db *DB, condition string, args ...any) (*T, error) {
	return readOne(ctx, db, t.scan, t.selectWhere+condition, args...)
}

// list returns the records that meet a condition.
func (t table[T]) list(ctx context.Context, db *DB, condition string, args ...any) ([]*T, error) {
	return readAll(ctx, db, t.scan, t.selectWhere+condition, args...)
}

// query is like list, but runs in a transaction.
func (t table[T]) query(ctx context.Context, q querier, condition string, args ...any) ([]*T, error) {
	return query(ctx, q, t.scan, t.selectWhere+condition, args...)
}

func (t table[T]) insert(ctx context.Context, tx transaction, record *T) error {
	return insertRow(ctx, tx, t.name, t.columns(record))
}

// insertion returns a transaction that only inserts a record.
func (t table[T]) insertion(record *T) txFunc {
	return func(ctx context.Context, tx transaction) error { return t.insert(ctx, tx, record) }
}

func insertRow(ctx context.Context, tx transaction, tableName string, columns []column) error {
	return exec(ctx, tx, insertStatement(tableName, columns), columnValues(columns)...)
}

// insertStatement returns an INSERT whose arguments are columnValues(columns).
func insertStatement(tableName string, columns []column) string {
	placeholders := make([]byte, 0, len(columns)*len("$00,"))
	for i := range columns {
		if i > 0 {
			placeholders = append(placeholders, ',')
		}
		placeholders = strconv.AppendInt(append(placeholders, '$'), int64(i+1), 10)
	}
	return `INSERT INTO ` + tableName + ` (` + columnNames(columns) + `) VALUES (` + string(placeholders) + `)`
}

// assignments adds the columns' values to args, and returns the SET list of an UPDATE.
func assignments(args *params, columns []column) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = c.name + " = " + args.add(c.value)
	}
	return strings.Join(parts, ", ")
}

func columnNames(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return strings.Join(names, ", ")
}

func columnValues(columns []column) []any {
	values := make([]any, len(columns))
	for i, c := range columns {
		values[i] = c.value
	}
	return values
}

// micros returns a time as it is stored: in microseconds since 1970, or 0 for the zero time.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// timeColumn reads and writes a time.
type timeColumn struct{ time *time.Time }

func (c timeColumn) Value() (driver.Value, error) { return micros(*c.time), nil }

func (c timeColumn) Scan(stored any) error {
	microseconds, ok := stored.(int64)
	if !ok {
		return fmt.Errorf("%T is not a time", stored)
	}
	if microseconds != 0 {
		*c.time = time.UnixMicro(microseconds).UTC()
	}
	return nil
}

// jsonColumn reads and writes a value as JSON text. For reading, the value must be a pointer.
type jsonColumn struct{ value any }

func (c jsonColumn) Value() (driver.Value, error) {
	encoded, err := json.Marshal(c.value)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", c.value, err)
	}
	return string(encoded), nil
}

func (c jsonColumn) Scan(stored any) error {
	text, ok := stored.(string)
	if !ok {
		return fmt.Errorf("%T is not JSON text", stored)
	}
	if err := json.Unmarshal([]byte(text), c.value); err != nil {
		return fmt.Errorf("decode %T: %w", c.value, err)
	}
	return nil
}
