//go:build slow

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func TestSlowAFullDiskLosesNoAuditEvents(t *testing.T) {
	t.Parallel()
	s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
	require.NoError(t, os.MkdirAll(s.Home, 0o700))
	require.NoError(t, syscall.Mount("tmpfs", s.Home, "tmpfs", 0, "size=128m,mode=700"), "this test needs root")
	t.Cleanup(func() {
		require.NoError(t, s.Signal(syscall.SIGTERM))
		require.NoError(t, syscall.Unmount(s.Home, syscall.MNT_DETACH))
	})
	require.NoError(t, s.Start())

	filler := filepath.Join(s.Home, "filler")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 128<<20), 0o600), syscall.ENOSPC)
	wanted := callsInOutage(t, s, "full")
	require.NoError(t, s.Signal(syscall.SIGKILL))
	require.NoError(t, os.Remove(filler))
	require.NoError(t, s.Start())
	requireRecordedOnce(t, s, wanted)
}

// The first call waits ten seconds for the lock. Later calls fail without waiting.
func TestSlowALockedDatabaseLosesNoAuditEvents(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0")
	db := openDatabase(t, s)
	_, err := db.ExecContext(t.Context(), `BEGIN IMMEDIATE`)
	require.NoError(t, err)
	wanted := callsInOutage(t, s, "locked")
	_, err = db.ExecContext(t.Context(), `ROLLBACK`)
	require.NoError(t, err)
	requireRecordedOnce(t, s, wanted)
}
