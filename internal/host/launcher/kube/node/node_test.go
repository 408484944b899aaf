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

func TestEvictionRemovesTheOldestPartsThatNoPodNeeds(t *testing.T) {
	cache := &node.Cache{Dir: t.TempDir(), Size: 300}
	now := time.Now()
	lastUsed := map[string]time.Time{
		"locked":    now.Add(-9 * time.Hour),
		"oldest":    now.Add(-3 * time.Hour),
		"older":     now.Add(-2 * time.Hour),
		"old":       now.Add(-time.Hour),
		"requested": now,
		"marked":    time.Unix(0, 0),
	}
	for name, used := range lastUsed {
		dir := filepath.Join(cache.Dir, name)
		require.NoError(t, os.Mkdir(dir, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, pod.PartContent), make([]byte, 100), 0o644))
		require.NoError(t, os.Chtimes(dir, used, used))
	}
	lock, err := os.Open(filepath.Join(cache.Dir, "locked"))
	require.NoError(t, err)
	require.NoError(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_SH))

	cache.Evict()
	require.Equal(t, []string{"locked", "old", "requested"}, partNames(t, cache))

	cache.Size = 0
	require.NoError(t, lock.Close())
	cache.Evict()
	require.Equal(t, []string{"requested"}, partNames(t, cache))
}

func partNames(t *testing.T, cache *node.Cache) []string {
	t.Helper()
	entries, err := os.ReadDir(cache.Dir)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
