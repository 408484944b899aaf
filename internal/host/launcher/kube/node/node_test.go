package node_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/node"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
)

func TestEvictionTakesTheOldestThatNoPodHasOrAwaits(t *testing.T) {
	cache := &node.Cache{Dir: t.TempDir(), Size: 300}
	hours := func(n int) time.Time { return time.Now().Add(-time.Duration(n) * time.Hour) }
	for name, used := range map[string]time.Time{"held": hours(9), "oldest": hours(3), "older": hours(2), "old": hours(1), "awaited": hours(0), "forgotten": time.Unix(0, 0)} {
		part := filepath.Join(cache.Dir, name)
		require.NoError(t, os.Mkdir(part, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(part, pod.Content), make([]byte, 100), 0o644))
		require.NoError(t, os.Chtimes(part, used, used))
	}
	held, err := os.Open(filepath.Join(cache.Dir, "held"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(held.Fd()), syscall.LOCK_SH))
	left := func() (names []string) {
		cache.Evict()
		entries, err := os.ReadDir(cache.Dir)
		require.NoError(t, err)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names
	}
	require.Equal(t, []string{"awaited", "held", "old"}, left())
	cache.Size = 0
	require.NoError(t, held.Close())
	require.Equal(t, []string{"awaited"}, left())
}
