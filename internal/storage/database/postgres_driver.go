//nolint:wrapcheck // database/sql compares a driver's errors with its sentinels, so they pass through unchanged.
package database

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/stdlib"
)

// pgConnector makes PostgreSQL connections that have our settings, and that accept any Go string as text, as SQLite's
// connections do.
type pgConnector struct {
	driver.Connector

	settings string
}

type pgConn struct {
	*stdlib.Conn

	// incarnation is the value that serverIncarnation had when the connection was made.
	incarnation string
}

// serverIncarnation is an expression whose value changes when PostgreSQL restarts, recovers from a crash or fails over.
const serverIncarnation = `concat(extract(epoch FROM pg_postmaster_start_time()), ' ',
	extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))`

func (c pgConnector) Connect(ctx context.Context) (driver.Conn, error) {
	plain, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := &pgConn{Conn: plain.(*stdlib.Conn)} //nolint:errcheck // The connector is that package's.

	results, err := conn.Conn.Conn().PgConn().Exec(ctx, c.settings+`SELECT `+serverIncarnation).ReadAll()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	conn.incarnation = string(results[len(results)-1].Rows[0][0])
	return conn, nil
}

// CheckNamedValue implements driver.NamedValueChecker.
func (*pgConn) CheckNamedValue(arg *driver.NamedValue) (err error) {
	arg.Value, err = driver.DefaultParameterConverter.ConvertValue(arg.Value)
	if text, ok := arg.Value.(string); ok {
		arg.Value = escapeText(text)
	}
	return err
}

func (c *pgConn) QueryContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.Conn.QueryContext(ctx, statement, args)
	if err != nil {
		return nil, err
	}
	return unescapingRows{rows}, nil
}

type unescapingRows struct{ driver.Rows }

func (r unescapingRows) Next(values []driver.Value) error {
	if err := r.Rows.Next(values); err != nil {
		return err
	}
	for i, value := range values {
		if text, ok := value.(string); ok {
			values[i] = unescapeText(text)
		}
	}
	return nil
}

// PostgreSQL's text type holds only valid UTF-8 without NUL. Any other byte is stored as one of the 256 private-use
// characters from firstEscape on. If such a character occurs in the text itself, each of its bytes is escaped too.
// This is a stored format.
const (
	firstEscape = 0x10FE00
	// escapePrefix is how the UTF-8 encoding of every escape character begins.
	escapePrefix = "\xf4\x8f"
)

func isEscape(r rune) bool { return firstEscape <= r && r <= firstEscape+0xFF }

func escapeText(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") && !strings.Contains(text, escapePrefix) {
		return text
	}

	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		if r == 0 || invalid || isEscape(r) {
			r = firstEscape + rune(text[0])
			size = 1
		}
		escaped.WriteRune(r)
		text = text[size:]
	}
	return escaped.String()
}

func unescapeText(text string) string {
	if !strings.Contains(text, escapePrefix) {
		return text
	}

	var plain []byte
	for _, r := range text {
		if isEscape(r) {
			plain = append(plain, byte(r-firstEscape))
		} else {
			plain = utf8.AppendRune(plain, r)
		}
	}
	return string(plain)
}
