// Package database keeps the control plane's records in SQL. Its queries are in
// the part of SQL that SQLite and PostgreSQL share; a dialect adds a way to
// connect, its migrations, and a way to keep writes apart.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/metering"
)

//go:embed migrations
var migrations embed.FS

// The outcomes that callers act on.
var (
	ErrNotFound         = errors.New("no such record")
	ErrExists           = errors.New("the ID or name is taken")
	ErrStale            = errors.New("the record has changed since it was read")
	ErrTooManySandboxes = errors.New("there are too many records")
	ErrInUse            = errors.New("the record is in use")
	ErrCondemned        = errors.New("a pack has been condemned")
	ErrLegalHold        = errors.New("the team is under a legal hold")
	ErrDamaged          = errors.New("the database is damaged")
	// ErrCommitUnknown comes with a fault.Unavailable when the database went away in mid-commit.
	ErrCommitUnknown = errors.New("the write may or may not have been made")
)

// DB is a database. A write has reached the disk when it returns.
type DB struct {
	dialect dialect
	// pulse reads without waiting behind reader's queries.
	reader, pulse *sql.DB
	// replica is the ID that it joined as, or "".
	replica string
	queues  *queues
	// cipher encrypts users' variables, once replicasUpgraded says that every server can decrypt them.
	cipher           Cipher
	replicasUpgraded *atomic.Bool
	// OnEvents, which is set before the first write, is told of the audit events that have been added.
	OnEvents func([]*audit.Event)
	// Prices, which are set by then too, are what usage is charged at.
	Prices metering.Prices
}

// dialect is what differs between the databases.
type dialect interface {
	// attend makes a call. It gives up if the database is away, and says what the database's errors mean.
	attend(ctx context.Context, call func(context.Context) error) error
	// transact commits what fn does, unless that fails.
	transact(ctx context.Context, t terms, fn step) error
	close() error
}

// migrate brings the schema up to date, and refuses one from a later release.
func migrate(ctx context.Context, db *sql.DB, dialect goose.Dialect, dir string) error {
	files, err := fs.Sub(migrations, "migrations/"+dir)
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, db, files)
	if err != nil {
		return err
	}
	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > latest {
		return fmt.Errorf("its schema is version %d, and this release knows %d; run the later release that wrote it", current, latest)
	}
	_, err = provider.Up(ctx)
	return err
}

// Close ends the connections.
func (s *DB) Close() error { return s.dialect.close() }

type scanner[T any] func(*sql.Rows) (*T, error)

// read does not follow a cancellation, which would cost a connection.
func (s *DB) read(ctx context.Context, fn func(context.Context) error) error {
	return s.dialect.attend(context.WithoutCancel(ctx), fn)
}

func all[T any](ctx context.Context, s *DB, scan scanner[T], statement string, args ...any) (records []*T, err error) {
	err = s.read(ctx, func(ctx context.Context) error {
		records, err = query(ctx, s.reader, scan, statement, args...)
		return err
	})
	return records, err
}

// row is a query for one row, which runs when it is scanned.
type row func(columns []any) error

func (r row) Scan(columns ...any) error { return r(columns) }

func (s *DB) row(ctx context.Context, statement string, args ...any) row {
	return func(columns []any) error {
		return s.read(ctx, func(ctx context.Context) error {
			return s.reader.QueryRowContext(ctx, statement, args...).Scan(columns...)
		})
	}
}

// querier is the database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func query[T any](ctx context.Context, q querier, scan scanner[T], statement string, args ...any) ([]*T, error) {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var records []*T
	for rows.Next() {
		record, err := scan(rows)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

func one[T any](ctx context.Context, s *DB, scan scanner[T], query string, args ...any) (*T, error) {
	records, err := all(ctx, s, scan, query, args...)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, ErrNotFound
	}
	return records[0], nil
}

// Now is the present, as precisely as it is stored.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// stamp is a time as a column.
type stamp time.Time

func (s stamp) Value() (driver.Value, error) {
	if time.Time(s).IsZero() {
		return int64(0), nil
	}
	return time.Time(s).UnixMicro(), nil
}

// into scans a column into a time.
type into struct{ time *time.Time }

func (i into) Scan(column any) error {
	micros, ok := column.(int64)
	if !ok {
		return fmt.Errorf("%T is not a time", column)
	}
	if micros != 0 {
		*i.time = time.UnixMicro(micros).UTC()
	}
	return nil
}

// document is a value as a column of JSON. To be scanned into, it must be a pointer.
type document struct{ value any }

func (d document) Value() (driver.Value, error) {
	encoded, err := json.Marshal(d.value)
	return string(encoded), err
}

func (d document) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("%T is not JSON", column)
	}
	return json.Unmarshal([]byte(text), d.value)
}

// Page selects up to Limit records, oldest first, that follow the one with this time and ID.
type Page struct {
	AfterTime time.Time
	AfterID   string
	Limit     int
}

// pageClause takes $1 to $3 from Page.args.
const pageClause = ` (created_at, id) > ($1, $2) ORDER BY created_at, id LIMIT $3`

func (p Page) args(more ...any) []any {
	return append([]any{stamp(p.AfterTime), p.AfterID, p.Limit}, more...)
}

// either is pageClause, or with backward the same for the newest first.
func (p *Page) either(backward bool) string {
	if !backward {
		return pageClause
	}
	p.AfterTime = cmp.Or(p.AfterTime, time.UnixMicro(math.MaxInt64))
	return ` (created_at, id) < ($1, $2) ORDER BY created_at DESC, id DESC LIMIT $3`
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// containing returns the argument of has for each word of a search.
func containing(search string) []string {
	words := strings.Fields(search)
	for i, word := range words {
		words[i] = "%" + likeEscaper.Replace(lowerASCII(word)) + "%"
	}
	return words
}

// lowerASCII is the lower of SQLite, and of PostgreSQL on our columns. On an argument, that would follow its locale.
func lowerASCII(word string) string {
	lowered := []byte(word)
	for i, c := range lowered {
		if 'A' <= c && c <= 'Z' {
			lowered[i] = c - 'A' + 'a'
		}
	}
	return string(lowered)
}

// has is the condition that an expression matches a numbered argument, whatever the case of its ASCII letters.
func has(expression string, argument int) string {
	return fmt.Sprintf(`lower(%s) LIKE $%d ESCAPE '\'`, expression, argument)
}
