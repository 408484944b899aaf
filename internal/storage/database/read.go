package database

import "context"

// The functions in this file read outside any transaction.

func (db *DB) read(ctx context.Context, fn func(context.Context) error) error {
	return db.dialect.run(context.WithoutCancel(ctx), fn)
}

// readAll returns a record for each row of a query.
func readAll[T any](ctx context.Context, db *DB, s scanner[T], statement string, args ...any) ([]*T, error) {
	var records []*T
	err := db.read(ctx, func(ctx context.Context) (err error) {
		records, err = query(ctx, db.reader, s, statement, args...)
		return err
	})
	return records, err
}

// readOne returns the first record of a query, or fails with ErrNotFound.
func readOne[T any](ctx context.Context, db *DB, s scanner[T], statement string, args ...any) (*T, error) {
	records, err := readAll(ctx, db, s, statement, args...)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, ErrNotFound
	}
	return records[0], nil
}

// readRow returns the first row of a query. The query runs when the row is called.
func (db *DB) readRow(ctx context.Context, statement string, args ...any) row {
	return func(dest ...any) error {
		return db.read(ctx, func(ctx context.Context) error {
			return queryRow(ctx, db.reader, statement, args...)(dest...)
		})
	}
}
