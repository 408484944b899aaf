package databasetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// SQLiteFile returns the path of an empty SQLite database that has the current schema, in a temporary directory.
// The file is a copy, because running the migrations would take longer than most tests do.
func SQLiteFile(t testing.TB) string {
	t.Helper()
	content, err := migratedSQLite()
	require.NoError(t, err)

	path := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// migratedSQLite returns the content of a new database's file. It is created once for the test binary.
var migratedSQLite = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "paddock-databasetest-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)

	path := filepath.Join(dir, "db")
	db, err := database.OpenSQLite(context.Background(), path)
	if err != nil {
		return nil, fmt.Errorf("create a database: %w", err)
	}
	// Closing merges the write-ahead log into the file.
	if err := db.Close(); err != nil {
		return nil, fmt.Errorf("close the new database: %w", err)
	}
	return os.ReadFile(path)
})
