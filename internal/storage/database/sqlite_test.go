package database_test

import (
	"database/sql"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
)

func openSQLite(t *testing.T, path string) *database.DB {
	t.Helper()
	db, err := database.OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// openRaw opens a database without this package.
func openRaw(tb testing.TB, driver, source string) *sql.DB {
	tb.Helper()
	raw, err := sql.Open(driver, source)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = raw.Close() })
	return raw
}

// queryTexts returns the only column of a query's rows.
func queryTexts(t *testing.T, raw *sql.DB, query string) []string {
	t.Helper()
	rows, err := raw.Query(query)
	require.NoError(t, err)
	defer rows.Close()

	var texts []string
	for rows.Next() {
		var text string
		require.NoError(t, rows.Scan(&text))
		texts = append(texts, text)
	}
	require.NoError(t, rows.Err())
	return texts
}

// releasedDatabase returns the path of an empty database of the first release, after running some statements on it.
func releasedDatabase(t *testing.T, statements string) string {
	t.Helper()
	dump, err := os.ReadFile("testdata/schema9.sql")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "db")
	raw := openRaw(t, "sqlite", path)
	_, err = raw.Exec(string(dump) + statements)
	require.NoError(t, err)
	require.NoError(t, raw.Close())
	return path
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	databasetest.Run(t, func(t *testing.T) *database.DB {
		path := filepath.Join(t.TempDir(), "a b?c#%.db")
		require.NoError(t, os.Rename(databasetest.SQLiteFile(t), path))
		return openSQLite(t, path)
	})
}

func TestAReleasedDatabaseMigratesToTheSchemaOfANewOne(t *testing.T) {
	t.Parallel()
	upgraded := releasedDatabase(t, "")
	fresh := filepath.Join(t.TempDir(), "db")
	openSQLite(t, upgraded)
	openSQLite(t, fresh)

	for _, query := range []string{
		`SELECT json_array(t.name, c.cid, c.name, c.type, c."notnull", c.dflt_value, c.pk)
			FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'`,
		`SELECT json_array(t.name, k."table", k."from", k."to", k.on_delete)
			FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k WHERE t.type = 'table'`,
		`SELECT json_array(name, tbl_name, sql) FROM sqlite_master WHERE type <> 'table'`,
		`SELECT max(version_id) FROM goose_db_version`,
	} {
		want := queryTexts(t, openRaw(t, "sqlite", fresh), query)
		require.NotEmpty(t, want)
		require.ElementsMatch(t, want, queryTexts(t, openRaw(t, "sqlite", upgraded), query))
	}
}

func TestAnUnsupportedSchemaIsRefused(t *testing.T) {
	t.Parallel()
	for statement, want := range map[string]string{
		`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`: "later release",
		`DELETE FROM goose_db_version WHERE version_id = 9`:                     "older than the first release",
	} {
		_, err := database.OpenSQLite(t.Context(), releasedDatabase(t, statement))
		require.ErrorContains(t, err, want)
	}
}

func TestASandboxKeepsItsStoredKeys(t *testing.T) {
	t.Parallel()
	path := databasetest.SQLiteFile(t)
	db := openSQLite(t, path)
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: "a"}))
	change := database.ChangeSet{Insert: []*sandbox.Sandbox{databasetest.Sample("id", "a", "")}}
	require.NoError(t, db.Commit(t.Context(), change))

	stored := queryTexts(t, openRaw(t, "sqlite", path), `SELECT details FROM sandboxes`)[0]
	var details map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(stored), &details))
	keys := slices.Collect(maps.Keys(details))
	require.Subset(t, keys, []string{
		"labels", "env", "template", "image", "isolation", "shape", "enforcement", "background", "failure", "ephemeral",
		"on_expire", "network", "ports", "git", "claimed", "manifest", "idle", "parent", "timeline", "rewind",
		"recovery", "unsaved", "wall", "mounts", "lease", "ingress", "id_variable", "agent", "gpu", "saved", "initial",
	})
	for _, key := range keys {
		require.Regexp(t, `^[a-z_]+$`, key, "every field of sandbox.Sandbox needs a json tag")
	}
}
