package database

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCachedStatementsBehaveLikeNewOnes(t *testing.T) {
	ctx := t.Context()
	connector, err := newCachingConnector(filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	pool := sql.OpenDB(connector)
	defer pool.Close()
	conn, err := pool.Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	number := func(statement string, args ...any) (n int) {
		require.NoError(t, queryRow(ctx, conn, statement, args...)(&n))
		return n
	}

	const insert = `INSERT INTO t VALUES ($1)`
	require.NoError(t, exec(ctx, conn, `CREATE TABLE t (n INTEGER PRIMARY KEY)`))
	require.NoError(t, exec(ctx, conn, insert, 1))
	require.Error(t, exec(ctx, conn, insert, 1))
	require.NoError(t, exec(ctx, conn, insert, 2))

	// While a statement's rows are open, run the same statement again, and more others than the cache holds.
	const atLeast = `SELECT n FROM t WHERE n >= $1 ORDER BY n`
	var seen []int
	require.NoError(t, forEachRow(ctx, conn, func(scan row) error {
		var n int
		require.NoError(t, scan(&n))
		seen = append(seen, n)
		require.Equal(t, 2, number(atLeast, 2))
		for i := range 2 * maxCachedStatements {
			require.Equal(t, i, number(fmt.Sprint("SELECT ", i)))
		}
		return nil
	}, atLeast, 1))
	require.Equal(t, []int{1, 2}, seen)

	for _, level := range []int{2, 1, 1, 2, 1} {
		require.NoError(t, exec(ctx, conn, fmt.Sprint("PRAGMA synchronous = ", level)))
		require.Equal(t, level, number(`SELECT synchronous FROM pragma_synchronous`))
	}
}

func TestOnlyProvisionalAndUnsyncedWritesSkipTheDisk(t *testing.T) {
	db, err := OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	defer db.Close()

	const normal, full = 1, 2
	for _, c := range []struct {
		modes []writeMode
		want  int
	}{
		{[]writeMode{synced}, full},
		{[]writeMode{provisional}, normal},
		{[]writeMode{unsynced}, normal},
		{[]writeMode{synced, provisional}, full},
		{[]writeMode{provisional, synced, unsynced}, full},
	} {
		var level int
		readLevel := func(ctx context.Context, tx transaction) error {
			return queryRow(ctx, tx, `SELECT synchronous FROM pragma_synchronous`)(&level)
		}
		var batch []*queuedWrite
		for _, mode := range c.modes {
			batch = append(batch, &queuedWrite{mode: mode, fn: readLevel})
		}
		db.commitBatch(t.Context(), nil, batch)
		require.Equal(t, c.want, level, c.modes)
	}
	require.True(t, provisional.syncsOnPostgres(), "guests outlive a crash of PostgreSQL")
}
