package database_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
)

func TestSQLite(t *testing.T) {
	databasetest.Run(t, func(t *testing.T) *database.DB {
		s, err := database.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "a b?c#%.db"))
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Close()) })
		return s
	})
}

// load makes a database from a dump that a release wrote.
func load(t *testing.T, dump, more string) string {
	t.Helper()
	statements, err := os.ReadFile(dump)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "db")
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(string(statements) + more)
	require.NoError(t, err)
	return path
}

func TestSchemaVersion1StillOpens(t *testing.T) {
	s, err := database.OpenSQLite(t.Context(), load(t, "testdata/schema1.sql", ""))
	require.NoError(t, err)
	defer s.Close()
	box, err := s.SandboxByName(t.Context(), "team", "name")
	require.NoError(t, err)
	require.Equal(t, databasetest.Sample("id", "team", "name"), box)
	listed, err := s.Sandboxes(t.Context(), "team", database.SandboxFilter{Labels: box.Labels, Since: box.CreatedAt, Search: `NAME base k'="語`}, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Len(t, listed, 1)
	key, err := s.KeyByHash(t.Context(), "hash")
	require.NoError(t, err)
	require.Len(t, key.Scopes, 3)
}

func TestALaterSchemaIsRefused(t *testing.T) {
	path := load(t, "testdata/schema1.sql", "INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1);")
	_, err := database.OpenSQLite(t.Context(), path)
	require.ErrorContains(t, err, "later release")
}
