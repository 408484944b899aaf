//go:build !unit

package database_test

import (
	"os"
	"testing"
	"time"

	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/test/harness"
)

func TestCommandsSurviveARollingUpgradeOnPostgres(t *testing.T) {
	t.Parallel()
	url := harness.Postgres(t).Database(t)
	released := &releasedServer{t: t, raw: openRaw(t, "pgx", url)}
	migrations, err := goose.NewProvider(goose.DialectPostgres, released.raw, os.DirFS("migrations/postgres"))
	require.NoError(t, err)
	_, err = migrations.UpTo(t.Context(), 9)
	require.NoError(t, err)
	db := upgradeWithCommands(t, released, func() *database.DB { return openPostgres(t, url) })

	now := database.Now()
	released.appendEvent(audit.CommandStart, "meanwhile", now)
	requireCommand(t, db, "meanwhile", now, time.Time{})
	released.appendEvent(audit.CommandEnd, "meanwhile:end", now)
	requireCommand(t, db, "meanwhile", now, now)
}
