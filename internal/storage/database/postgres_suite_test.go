//go:build !unit

package database_test

import (
	"testing"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/test/harness"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := harness.Postgres(t)
	databasetest.Run(t, func(t *testing.T) *database.DB { return openPostgres(t, server.Database(t)) })
}
