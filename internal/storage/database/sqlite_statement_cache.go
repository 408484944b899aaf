//nolint:wrapcheck // database/sql compares a driver's errors with its sentinels, so they pass through unchanged.
package database

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"

	"modernc.org/sqlite"
)

// maxCachedStatements is several times the number of statements in steady use. Filters can produce many more.
const maxCachedStatements = 256

// cachingConnector makes SQLite connections that keep their statements compiled. The plain driver compiles a statement
// at every use, which takes half of a typical query's time.
type cachingConnector struct{ driver.Connector }

func newCachingConnector(source string) (cachingConnector, error) {
	connector, err := sqlite.NewConnector(source)
	if err != nil {
		return cachingConnector{}, fmt.Errorf("configure SQLite: %w", err)
	}
	return cachingConnector{connector}, nil
}

func (c cachingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	plain := conn.(sqliteConn) //nolint:errcheck // The driver documents these interfaces.
	return &cachingConn{sqliteConn: plain, idle: map[string]sqliteStatement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type sqliteStatement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// cachingConn needs no mutex, because database/sql makes only one call on a connection at a time.
type cachingConn struct {
	sqliteConn

	// idle has the compiled statements by their text. A statement is taken out while its rows are being read, so a
	// nested use of the same text compiles a second statement.
	idle map[string]sqliteStatement
	// lastPragma is the last PRAGMA statement that succeeded.
	lastPragma string
}

func (c *cachingConn) checkOut(ctx context.Context, text string) (sqliteStatement, error) {
	if statement := c.idle[text]; statement != nil {
		delete(c.idle, text)
		return statement, nil
	}
	statement, err := c.PrepareContext(ctx, text)
	if err != nil {
		return nil, err
	}
	return statement.(sqliteStatement), nil //nolint:errcheck // The driver documents these interfaces.
}

// checkIn returns a statement to the cache, unless its use has failed.
func (c *cachingConn) checkIn(text string, statement sqliteStatement, useErr error) {
	if useErr != nil || c.idle[text] != nil {
		_ = statement.Close()
		return
	}
	if len(c.idle) >= maxCachedStatements {
		_ = c.clearCache()
	}
	c.idle[text] = statement
}

func (c *cachingConn) clearCache() error {
	var errs []error
	for _, statement := range c.idle {
		errs = append(errs, statement.Close())
	}
	clear(c.idle)
	return errors.Join(errs...)
}

func (c *cachingConn) Close() error { return errors.Join(c.clearCache(), c.sqliteConn.Close()) }

func (c *cachingConn) ExecContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if strings.HasPrefix(text, "PRAGMA ") {
		return c.execPragma(ctx, text, args)
	}

	statement, err := c.checkOut(ctx, text)
	if err != nil {
		return nil, err
	}
	result, err := statement.ExecContext(ctx, args)
	c.checkIn(text, statement, err)
	return result, err
}

// execPragma bypasses the cache, because a pragma takes effect when it is compiled.
// To save that compilation, it skips a pragma that is already in force.
func (c *cachingConn) execPragma(ctx context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if text == c.lastPragma {
		return driver.ResultNoRows, nil
	}

	c.lastPragma = ""
	result, err := c.sqliteConn.ExecContext(ctx, text, args)
	if err != nil {
		return nil, err
	}
	c.lastPragma = text
	return result, nil
}

func (c *cachingConn) QueryContext(ctx context.Context, text string, args []driver.NamedValue) (driver.Rows, error) {
	statement, err := c.checkOut(ctx, text)
	if err != nil {
		return nil, err
	}
	rows, err := statement.QueryContext(ctx, args)
	if err != nil {
		c.checkIn(text, statement, err)
		return nil, err
	}
	return &cachedRows{Rows: rows, conn: c, text: text, statement: statement}, nil
}

// cachedRows returns its statement to the cache when it is closed.
type cachedRows struct {
	driver.Rows

	conn      *cachingConn
	text      string
	statement sqliteStatement
}

func (r *cachedRows) Close() error {
	err := r.Rows.Close()
	r.conn.checkIn(r.text, r.statement, err)
	return err
}
