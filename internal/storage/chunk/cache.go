package chunk

import "sync"

// cacheSize is that of each of a cache's two generations.
const cacheSize = 16 << 20

// cache keeps the chunks of recent trees, which every rolling snapshot would
// else fetch again. They stay sealed, so a revoked key leaves nothing readable.
type cache struct {
	mu         sync.Mutex
	young, old map[ID][]byte
	size       int
}

func (c *cache) get(id ID) []byte {
	c.mu.Lock()
	sealed, young := c.young[id]
	if !young {
		sealed = c.old[id]
	}
	c.mu.Unlock()
	if !young && sealed != nil {
		c.put(id, sealed)
	}
	return sealed
}

func (c *cache) put(id ID, sealed []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.young == nil || c.size > cacheSize {
		c.young, c.old, c.size = map[ID][]byte{}, c.young, 0
	}
	c.young[id], c.size = sealed, c.size+len(sealed)
}
