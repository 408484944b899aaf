// Package lru is a cache that is bounded by the size of its values, and not by their number. It runs in the server.
package lru

import (
	"container/list"
	"sync"
)

// Cache drops its least recently used values once their total size passes a limit. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limit int

	mu    sync.Mutex
	items map[K]*list.Element
	// order has each *item, with the most recently used first.
	order list.List
	size  int
}

type item[K comparable, V any] struct {
	key   K
	value V
	size  int
}

// New returns a cache for values of up to limit bytes in all.
func New[K comparable, V any](limit int) *Cache[K, V] {
	return &Cache[K, V]{limit: limit, items: map[K]*list.Element{}}
}

// Get returns a key's value, or the zero value if the cache lacks the key.
func (c *Cache[K, V]) Get(key K) (value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.items[key]
	if element == nil {
		return value
	}
	c.order.MoveToFront(element)
	return c.itemOf(element).value
}

// Put sets a key's value, which takes size bytes. A value that is larger than the limit is not kept.
func (c *Cache[K, V]) Put(key K, value V, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.items[key]; old != nil {
		c.remove(old)
	}
	if size > c.limit {
		return
	}

	c.items[key] = c.order.PushFront(&item[K, V]{key: key, value: value, size: size})
	c.size += size
	for c.size > c.limit {
		c.remove(c.order.Back())
	}
}

func (c *Cache[K, V]) remove(element *list.Element) {
	old := c.itemOf(element)
	c.order.Remove(element)
	delete(c.items, old.key)
	c.size -= old.size
}

func (*Cache[K, V]) itemOf(element *list.Element) *item[K, V] {
	return element.Value.(*item[K, V]) //nolint:errcheck // Put adds nothing else to the list.
}
