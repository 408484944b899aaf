package chunk

import (
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/lru"
)

// These bound the memory of a store's caches.
const (
	chunkCacheSize = 32 << 20
	indexCacheSize = 128 << 20
	usageCacheSize = 16 << 20
	// cacheOverhead is roughly what one entry of a cache or of a map takes, apart from its data.
	cacheOverhead = 100
)

type chunkCache = lru.Cache[ID, []byte]

// caches spare a snapshot the work that its parent has already done. They hold nothing that the bucket or the database
// does not show, so nothing readable is left in memory after a key is revoked.
type caches struct {
	// chunks has recently used manifests and pages, still encrypted.
	chunks *chunkCache
	// indexes has the latest index of each key, by the key's ID.
	indexes *lru.Cache[string, *index]
	// usage has the chunks that recent snapshots need, by the ID of the snapshot and then of the pack.
	usage *lru.Cache[string, map[string]database.ChunkSet]
}

func (s *Store) caches() *caches {
	s.makeCaches.Do(func() {
		s.cached = caches{
			chunks:  lru.New[ID, []byte](chunkCacheSize),
			indexes: lru.New[string, *index](indexCacheSize),
			usage:   lru.New[string, map[string]database.ChunkSet](usageCacheSize),
		}
	})
	return &s.cached
}

func usageSize(usage map[string]database.ChunkSet) int {
	size := cacheOverhead
	for _, chunks := range usage {
		size += cacheOverhead + cap(chunks)
	}
	return size
}
