package database

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeptStatementsAnswerAsNewOnesDo(t *testing.T) {
	db, err := openKeeping(filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	defer db.Close()
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	exec := func(statement string, args ...any) error {
		_, err := conn.ExecContext(t.Context(), statement, args...)
		return err
	}
	number := func(statement string, args ...any) (n int) {
		require.NoError(t, conn.QueryRowContext(t.Context(), statement, args...).Scan(&n))
		return n
	}
	const insert, from = `INSERT INTO t VALUES ($1)`, `SELECT n FROM t WHERE n >= $1 ORDER BY n`
	require.NoError(t, exec(`CREATE TABLE t (n INTEGER PRIMARY KEY)`))
	require.NoError(t, exec(insert, 1))
	require.Error(t, exec(insert, 1))
	require.NoError(t, exec(insert, 2))

	// The same statement within its own rows, and more others than are kept.
	rows, err := conn.QueryContext(t.Context(), from, 1)
	require.NoError(t, err)
	defer rows.Close()
	var seen []int
	for n := 0; rows.Next(); seen = append(seen, n) {
		require.NoError(t, rows.Scan(&n))
		require.Equal(t, 2, number(from, 2))
		for i := range 2 * keptStatements {
			require.Equal(t, i, number(fmt.Sprint("SELECT ", i)))
		}
	}
	require.NoError(t, rows.Err())
	require.Equal(t, []int{1, 2}, seen)

	for _, level := range []int{2, 1, 1, 2, 1} {
		require.NoError(t, exec(fmt.Sprint("PRAGMA synchronous = ", level)))
		require.Equal(t, level, number(`SELECT synchronous FROM pragma_synchronous`))
	}
}

func TestOnlyProvisionalAndUnsyncedWritesSkipTheDisk(t *testing.T) {
	s, err := OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "db"))
	require.NoError(t, err)
	defer s.Close()
	const normal, full = 1, 2
	for _, c := range []struct {
		modes []mode
		want  int
	}{{[]mode{synced}, full}, {[]mode{provisional}, normal}, {[]mode{synced, provisional}, full}, {[]mode{unsynced}, normal}, {[]mode{provisional, synced, unsynced}, full}} {
		var writes []*waiting
		level := 0
		for _, m := range c.modes {
			writes = append(writes, &waiting{mode: m, fn: func(ctx context.Context, tx transaction) error {
				return tx.QueryRowContext(ctx, `SELECT synchronous FROM pragma_synchronous`).Scan(&level)
			}})
		}
		s.transactAll(t.Context(), nil, writes)
		require.Equal(t, c.want, level, c.modes)
	}
	require.True(t, provisional.waitsForDisk(), "on PostgreSQL, which the guests outlive")
}
