package database

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
)

// The functions in this file run one statement on a connection pool or in a transaction. Their errors quote the start
// of the statement, which names the operation in the log. Values are always parameters, so no user data is quoted.

// querier is a connection pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// execer is a connection pool, a connection or a transaction.
type execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// row copies the columns of a result row into its arguments.
type row func(dest ...any) error

// scanner makes a record from a result row.
type scanner[T any] func(scan row) (*T, error)

func scanText(scan row) (*string, error) {
	var text string
	err := scan(&text)
	return &text, err
}

func statementError(statement string, err error) error {
	return fmt.Errorf("run %.70q: %w", strings.Join(strings.Fields(statement), " "), err)
}

// forEachRow calls fn for each row of a query.
func forEachRow(ctx context.Context, q querier, fn func(scan row) error, statement string, args ...any) error {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return statementError(statement, err)
	}
	defer rows.Close()

	for rows.Next() {
		if err := fn(rows.Scan); err != nil {
			return statementError(statement, err)
		}
	}
	if err := rows.Err(); err != nil {
		return statementError(statement, err)
	}
	return nil
}

// query returns a record for each row of a query.
func query[T any](ctx context.Context, q querier, s scanner[T], statement string, args ...any) ([]*T, error) {
	var records []*T
	collect := func(scan row) error {
		record, err := s(scan)
		records = append(records, record)
		return err
	}
	if err := forEachRow(ctx, q, collect, statement, args...); err != nil {
		return nil, err
	}
	return records, nil
}

// queryRow returns the first row of a query. The query runs when the row is called.
func queryRow(ctx context.Context, q querier, statement string, args ...any) row {
	return func(dest ...any) error {
		if err := q.QueryRowContext(ctx, statement, args...).Scan(dest...); err != nil {
			return statementError(statement, err)
		}
		return nil
	}
}

// exists reports whether a subquery has any rows.
func exists(ctx context.Context, q querier, subquery string, args ...any) (bool, error) {
	var found bool
	err := queryRow(ctx, q, `SELECT EXISTS (`+subquery+`)`, args...)(&found)
	return found, err
}

// exec runs a statement that returns no rows.
func exec(ctx context.Context, e execer, statement string, args ...any) error {
	if _, err := e.ExecContext(ctx, statement, args...); err != nil {
		return statementError(statement, err)
	}
	return nil
}

// execOne is like exec, but fails with ifNone unless the statement changes at least one row.
func execOne(ctx context.Context, e execer, ifNone error, statement string, args ...any) error {
	result, err := e.ExecContext(ctx, statement, args...)
	if err != nil {
		return statementError(statement, err)
	}
	changed, err := result.RowsAffected()
	if err != nil {
		return statementError(statement, err)
	}
	if changed == 0 {
		return ifNone
	}
	return nil
}

// params collects the arguments of a statement that is put together at run time.
type params []any

// add appends an argument, and returns its placeholder.
func (p *params) add(value any) string {
	*p = append(*p, value)
	return "$" + strconv.Itoa(len(*p))
}

// conditions are the parts of a WHERE clause, all of which must hold.
type conditions []string

func (c *conditions) add(condition string) { *c = append(*c, condition) }

func (c *conditions) sql() string { return strings.Join(*c, " AND ") }

// unindexedTeam is the team_id column in a form that no index can serve. A query uses it to keep the planner from
// scanning all of a team's rows when another of its conditions is far more selective.
const unindexedTeam = `team_id || ''`
