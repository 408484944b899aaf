package database

import (
	"context"
	"database/sql/driver"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/stdlib"
)

// connector makes connections that take any string, as SQLite's do.
type connector struct {
	driver.Connector

	settings string
}

type pgConn struct {
	*stdlib.Conn

	// life is that of the server when it connected.
	life string
}

// serverLife changes when the server starts, when it recovers from a crash, and when another takes its place.
const serverLife = `concat(extract(epoch FROM pg_postmaster_start_time()), ' ', extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()))`

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	plain, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn := &pgConn{Conn: plain.(*stdlib.Conn)} //nolint:errcheck // it is that driver's
	results, err := conn.Conn.Conn().PgConn().Exec(ctx, c.settings+`SELECT `+serverLife).ReadAll()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	conn.life = string(results[len(results)-1].Rows[0][0])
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
	return pgRows{rows}, nil
}

type pgRows struct{ driver.Rows }

func (r pgRows) Next(columns []driver.Value) error {
	err := r.Rows.Next(columns)
	for i, column := range columns {
		if text, ok := column.(string); ok && err == nil {
			columns[i] = unescapeText(text)
		}
	}
	return err
}

// PostgreSQL's text holds no NUL and only valid UTF-8. So each other byte is stored as one of 256 private
// characters from firstEscape on, as is each byte of one of those. It is a stored format.
const (
	firstEscape = 0x10FE00
	// escapeStart is how the UTF-8 of them all begins.
	escapeStart = "\xf4\x8f"
)

func isEscape(r rune) bool { return firstEscape <= r && r <= firstEscape+0xFF }

func escapeText(text string) string {
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") && !strings.Contains(text, escapeStart) {
		return text
	}
	var escaped strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size == 1 || isEscape(r) {
			r = firstEscape + rune(text[0])
			size = 1
		}
		escaped.WriteRune(r)
		text = text[size:]
	}
	return escaped.String()
}

func unescapeText(text string) string {
	if !strings.Contains(text, escapeStart) {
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
