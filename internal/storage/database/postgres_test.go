//go:build !unit

package database_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/test/harness"
)

func openPostgres(tb testing.TB, url string) *database.DB {
	tb.Helper()
	db, err := database.OpenPostgres(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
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
			db, err := database.OpenPostgres(ctx, url)
			if err != nil {
				return err
			}
			return db.Close()
		})
	}
	require.NoError(t, replicas.Wait(), "several may start at once")
	db, err := database.OpenSQLite(ctx, path)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	lite := openRaw(t, "sqlite", path)
	pg := openRaw(t, "pgx", url)

	t.Run("matches SQLite's", func(t *testing.T) {
		want := queryTexts(t, lite, `SELECT t.name || '.' || c.name || ' '
			|| replace(replace(lower(c.type), 'blob', 'bytea'), 'text', 'text C')
			|| iif(c."notnull" OR c.pk, '', ' null')
			FROM sqlite_master AS t, pragma_table_info(t.name) AS c
			WHERE t.type = 'table' AND t.name NOT IN ('goose_db_version', 'sqlite_sequence')`)
		require.Contains(t, want, "sandboxes.keeper text C")
		got := queryTexts(t, pg, `SELECT concat_ws(' ', table_name || '.' || column_name, data_type, collation_name,
			CASE is_nullable WHEN 'YES' THEN 'null' END)
			FROM information_schema.columns WHERE table_schema = 'public' AND table_name <> 'goose_db_version'`)
		require.ElementsMatch(t, want, got)
		const version = `SELECT max(version_id) FROM goose_db_version`
		require.Equal(t, queryTexts(t, lite, version), queryTexts(t, pg, version))
	})
	t.Run("keeps the audit log append-only", func(t *testing.T) {
		require.NoError(t, openPostgres(t, url).AppendEvents(ctx, audit.New(ctx, "a", audit.NetLookup, "", nil)))
		for _, statement := range []string{
			`DELETE FROM audit_events`,
			`TRUNCATE audit_events`,
			`UPDATE audit_events SET leaf = ''`,
		} {
			_, err := pg.Exec(statement)
			require.ErrorContains(t, err, "append-only")
		}
		_, err := pg.Exec(`UPDATE audit_events SET content = NULL`)
		require.NoError(t, err)
	})
	t.Run("does without an extension", func(t *testing.T) {
		const trigrams = `SELECT indexname FROM pg_indexes WHERE indexdef LIKE '%trgm%'`
		require.Len(t, queryTexts(t, pg, trigrams), 1)
		url := server.Database(t)
		raw := openRaw(t, "pgx", url)
		name := queryTexts(t, raw, `SELECT current_database()`)[0]
		_, err := raw.Exec(`REVOKE CREATE ON DATABASE ` + name + ` FROM paddock`)
		require.NoError(t, err)
		_, err = openPostgres(t, url).Sandboxes(ctx, "a", database.SandboxFilter{Search: "word"}, database.Page{Limit: 1})
		require.NoError(t, err)
		require.Empty(t, queryTexts(t, raw, trigrams))
	})
	t.Run("shows no password", func(t *testing.T) {
		for _, password := range []string{
			"hunter2",
			"hunter2%zz",
			"a@hunter2",
			"1/hunter2",
			"1?hunter2=",
			"1#hunter2",
			"a b hunter2",
		} {
			wrong := strings.Replace(url, harness.PostgresPassword, password, 1)
			_, err := database.OpenPostgres(ctx, strings.Replace(wrong, "paddock:", "localhost:", 1))
			require.True(t, errdefs.Is(err, errdefs.Invalid, errdefs.Unavailable), err)
			require.NotContains(t, err.Error(), "hunter2")
		}
	})
	t.Run("is refused if a later release wrote it", func(t *testing.T) {
		_, err := pg.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
		require.NoError(t, err)
		_, err = database.OpenPostgres(ctx, url)
		require.ErrorContains(t, err, "later release")
	})
}
