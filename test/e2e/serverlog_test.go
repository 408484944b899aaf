package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func TestTheLogOfARunningServerIsRotated(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_SNAPSHOT_SCHEDULE=1s:1h")
	name := filepath.Join(s.Home, "server.log")
	const pastLimit = 9 << 20
	require.NoError(t, os.Truncate(name, pastLimit))
	pid := s.PID()

	// A snapshot that cannot be stored is logged.
	require.NoError(t, os.Rename(filepath.Join(s.Home, "store"), filepath.Join(s.Home, "away")))
	sh(t, createOn(t, s.Client, paddock.CreateRequest{}), "echo one >f")
	await(t, "a line in the log", func() bool { return strings.Contains(s.Log(), "its label") })

	require.Less(t, len(readLocal(t, name)), 1<<20)
	require.Len(t, readLocal(t, name+".old"), pastLimit)
	require.Equal(t, pid, s.PID())
}
