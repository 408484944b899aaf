package node

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

const (
	evictInterval = 10 * time.Second
	// startGrace is how long a part is kept after the server asked for it, so that the pod has time to start and to
	// lock the part.
	startGrace = 15 * time.Minute
)

// evictionMark is the modification time of a part that the server no longer wants.
var evictionMark = time.Unix(0, 0)

type cachedPart struct {
	dir      string
	lastUsed time.Time
	size     int64
}

func (c *Cache) evictLoop(ctx context.Context) {
	ticker := time.NewTicker(evictInterval)
	defer ticker.Stop()
	for {
		c.Evict()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Evict removes the parts that are marked for eviction or are empty. While the cache is larger than Size, it also
// removes the least recently used parts. It never removes a part that a pod is using or is about to use.
func (c *Cache) Evict() {
	c.mu.Lock()
	defer c.mu.Unlock()

	parts := c.listParts()
	slices.SortFunc(parts, func(a, b cachedPart) int { return a.lastUsed.Compare(b.lastUsed) })
	var total int64
	for _, part := range parts {
		total += part.size
	}

	for _, part := range parts {
		unwanted := part.lastUsed.Unix() == evictionMark.Unix() || part.size == 0 || total > c.Size
		if !unwanted || time.Since(part.lastUsed) <= startGrace {
			continue
		}
		if removeUnlessLocked(part.dir) {
			total -= part.size
		}
	}
}

func (c *Cache) listParts() []cachedPart {
	entries, _ := os.ReadDir(c.Dir)
	var parts []cachedPart
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			continue
		}
		part := cachedPart{dir: filepath.Join(c.Dir, entry.Name()), lastUsed: info.ModTime()}
		for _, stamp := range dirstream.Stamps(part.dir) {
			part.size += stamp.Size
		}
		parts = append(parts, part)
	}
	return parts
}

// removeUnlessLocked removes a part unless a pod has locked it, and reports whether the part was removed.
func removeUnlessLocked(partDir string) bool {
	dir, err := os.Open(partDir)
	if err != nil {
		return false
	}
	defer dir.Close()
	if syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return false
	}

	// The content is renamed first, so that a part whose removal is interrupted is not mistaken for a complete part.
	_ = os.Rename(filepath.Join(partDir, pod.PartContent), filepath.Join(partDir, dirstream.StagePrefix))
	if err := os.RemoveAll(partDir); err != nil {
		slog.Warn("cannot evict from the cache", "error", err)
		return false
	}
	return true
}
