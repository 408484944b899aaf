package chunk

import "sync"

// generationSize is the size in bytes at which a cache starts a new generation.
const generationSize = 16 << 20

// cache holds recently read chunks, so that each automatic snapshot need not fetch the previous snapshot's tree again.
// The chunks stay encrypted, so nothing readable is left in memory after a key is revoked.
//
// It approximates LRU with two generations. When the current generation is full, the previous one is dropped. The zero
// value is ready to use.
type cache struct {
	mu          sync.Mutex
	current     map[ID][]byte
	previous    map[ID][]byte
	currentSize int
}

// get returns nil if the chunk is not cached.
func (c *cache) get(id ID) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if encrypted, found := c.current[id]; found {
		return encrypted
	}
	encrypted := c.previous[id]
	if encrypted != nil {
		c.putLocked(id, encrypted)
	}
	return encrypted
}

func (c *cache) put(id ID, encrypted []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.putLocked(id, encrypted)
}

func (c *cache) putLocked(id ID, encrypted []byte) {
	if c.current == nil || c.currentSize > generationSize {
		c.previous = c.current
		c.current = map[ID][]byte{}
		c.currentSize = 0
	}
	c.current[id] = encrypted
	c.currentSize += len(encrypted)
}
