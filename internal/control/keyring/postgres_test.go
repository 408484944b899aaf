//go:build !unit

package keyring_test

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/test/harness"
)

func postgres(t *testing.T) *testHome {
	t.Helper()
	url := harness.Postgres(t).Database(t)
	raw, err := sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = raw.Close() })
	return &testHome{
		raw: raw, master: filepath.Join(t.TempDir(), "master.key"),
		open: func() (*database.DB, error) { return database.OpenPostgres(t.Context(), url) },
		files: func() (text string) {
			require.NoError(t, raw.QueryRow(`SELECT concat((SELECT string_agg(details, '') FROM sandboxes),
				(SELECT string_agg(manifest, '') FROM templates),
				(SELECT string_agg(details, '') FROM builds))`).Scan(&text))
			return text
		},
	}
}

func TestVariablesAreEncryptedUnderTheTeamsKeyOnPostgres(t *testing.T) {
	t.Parallel()
	testVariablesAreEncryptedUnderTheTeamsKey(t, postgres(t))
}
