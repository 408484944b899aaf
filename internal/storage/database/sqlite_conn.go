package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"

	"modernc.org/sqlite"
)

// keptStatements is several times those in steady use. Filters can make many more.
const keptStatements = 256

// openKeeping returns a pool whose connections keep their statements compiled. Compiling is else half of a query's time.
func openKeeping(source string) (*sql.DB, error) {
	connector, err := sqlite.NewConnector(source)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(keepingConnector{connector}), nil
}

type keepingConnector struct{ driver.Connector }

func (c keepingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &keepingConn{sqliteConn: conn.(sqliteConn), idle: map[string]statement{}}, nil //nolint:errcheck // the driver promises these
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// keepingConn needs no lock, since database/sql makes one call on a connection at a time.
type keepingConn struct {
	sqliteConn

	// idle lacks a statement while its rows are being read, so a nested use gets one of its own.
	idle   map[string]statement
	pragma string
}

func (c *keepingConn) take(ctx context.Context, query string) (statement, error) {
	if s := c.idle[query]; s != nil {
		delete(c.idle, query)
		return s, nil
	}
	s, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.(statement), nil //nolint:errcheck // as above
}

// giveBack keeps a statement unless it has failed.
func (c *keepingConn) giveBack(query string, s statement, failure error) {
	if failure != nil || c.idle[query] != nil {
		_ = s.Close()
		return
	}
	if len(c.idle) >= keptStatements {
		_ = c.forget()
	}
	c.idle[query] = s
}

func (c *keepingConn) forget() (err error) {
	for _, s := range c.idle {
		err = errors.Join(err, s.Close())
	}
	clear(c.idle)
	return err
}

func (c *keepingConn) Close() error { return errors.Join(c.forget(), c.sqliteConn.Close()) }

func (c *keepingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (result driver.Result, err error) {
	// A pragma acts when it is compiled, so it cannot be kept. One that is in force is left out.
	if strings.HasPrefix(query, "PRAGMA ") {
		if query == c.pragma {
			return driver.ResultNoRows, nil
		}
		c.pragma = ""
		if result, err = c.sqliteConn.ExecContext(ctx, query, args); err == nil {
			c.pragma = query
		}
		return result, err
	}
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err = s.ExecContext(ctx, args)
	c.giveBack(query, s, err)
	return result, err
}

func (c *keepingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.take(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := s.QueryContext(ctx, args)
	if err != nil {
		c.giveBack(query, s, err)
		return nil, err
	}
	return keptRows{rows, func(err error) { c.giveBack(query, s, err) }}, nil
}

type keptRows struct {
	driver.Rows

	closed func(error)
}

func (r keptRows) Close() error {
	err := r.Rows.Close()
	r.closed(err)
	return err
}
