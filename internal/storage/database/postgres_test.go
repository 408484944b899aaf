package database_test

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/test/harness"
)

func openPostgres(tb testing.TB, url string) *database.DB {
	tb.Helper()
	s, err := database.OpenPostgres(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	return s
}

// plainly opens a database with no store.
func plainly(tb testing.TB, driver, source string) *sql.DB {
	tb.Helper()
	db, err := sql.Open(driver, source)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

func texts(t *testing.T, db *sql.DB, query string) (all []string) {
	t.Helper()
	rows, err := db.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		all = append(all, "")
		require.NoError(t, rows.Scan(&all[len(all)-1]))
	}
	require.NoError(t, rows.Err())
	return all
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := harness.Postgres(t)
	databasetest.Run(t, func(t *testing.T) *database.DB { return openPostgres(t, server.Database(t)) })
}

func TestPostgresSchema(t *testing.T) {
	t.Parallel()
	server := harness.Postgres(t)
	ctx := t.Context()
	url := server.Database(t)
	path := filepath.Join(t.TempDir(), "db")
	var replicas errgroup.Group
	for range 4 {
		replicas.Go(func() error {
			s, err := database.OpenPostgres(ctx, url)
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	require.NoError(t, replicas.Wait(), "several may start at once")
	s, err := database.OpenSQLite(ctx, path)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	lite := plainly(t, "sqlite", path)
	pg := plainly(t, "pgx", url)

	t.Run("is SQLite's", func(t *testing.T) {
		want := texts(t, lite, `SELECT t.name || '.' || c.name || ' ' || replace(replace(lower(c.type), 'blob', 'bytea'), 'text', 'text C') || iif(c."notnull" OR c.pk, '', ' null')
			FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND t.name NOT IN ('goose_db_version', 'sqlite_sequence')`)
		require.Contains(t, want, "sandboxes.keeper text C")
		require.ElementsMatch(t, want, texts(t, pg, `SELECT concat_ws(' ', table_name || '.' || column_name, data_type, collation_name, CASE is_nullable WHEN 'YES' THEN 'null' END)
			FROM information_schema.columns WHERE table_schema = 'public' AND table_name <> 'goose_db_version'`))
		const version = `SELECT max(version_id) FROM goose_db_version`
		require.Equal(t, texts(t, lite, version), texts(t, pg, version))
	})
	t.Run("keeps the audit log", func(t *testing.T) {
		require.NoError(t, openPostgres(t, url).AppendEvents(ctx, audit.New(ctx, "a", audit.NetLookup, "", nil)))
		for _, statement := range []string{`DELETE FROM audit_events`, `TRUNCATE audit_events`, `UPDATE audit_events SET leaf = ''`} {
			_, err := pg.Exec(statement)
			require.ErrorContains(t, err, "append-only")
		}
		_, err := pg.Exec(`UPDATE audit_events SET content = NULL`)
		require.NoError(t, err)
	})
	t.Run("does without an extension", func(t *testing.T) {
		const trigrams = `SELECT indexname FROM pg_indexes WHERE indexdef LIKE '%trgm%'`
		require.Len(t, texts(t, pg, trigrams), 1)
		url := server.Database(t)
		db := plainly(t, "pgx", url)
		_, err := db.Exec(`REVOKE CREATE ON DATABASE ` + texts(t, db, `SELECT current_database()`)[0] + ` FROM paddock`)
		require.NoError(t, err)
		_, err = openPostgres(t, url).Sandboxes(ctx, "a", database.SandboxFilter{Search: "word"}, database.Page{Limit: 1})
		require.NoError(t, err)
		require.Empty(t, texts(t, db, trigrams))
	})
	t.Run("shows no password", func(t *testing.T) {
		for _, password := range []string{"hunter2", "hunter2%zz", "a@hunter2", "1/hunter2", "1?hunter2=", "1#hunter2", "a b hunter2"} {
			_, err := database.OpenPostgres(ctx, strings.Replace(strings.Replace(url, harness.PostgresPassword, password, 1), "paddock:", "localhost:", 1))
			require.True(t, errdefs.Is(err, errdefs.Invalid, errdefs.Unavailable), err)
			require.NotContains(t, err.Error(), "hunter2")
		}
	})
	t.Run("is refused if it is a later one", func(t *testing.T) {
		_, err := pg.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
		require.NoError(t, err)
		_, err = database.OpenPostgres(ctx, url)
		require.ErrorContains(t, err, "later release")
	})
}
