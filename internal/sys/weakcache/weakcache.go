// Package weakcache lets concurrent callers share one copy of a large, immutable value. A value stays in memory only
// while some caller still refers to it. It runs in the server.
package weakcache

import (
	"context"
	"maps"
	"sync"
	"weak"

	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// Cache maps keys to weakly held values. The zero Cache is ready to use.
type Cache[V any] struct {
	// loading makes concurrent callers with the same key wait for a single load.
	loading keylock.Map

	mu     sync.Mutex
	values map[string]weak.Pointer[V]
}

// Get returns the value of a key, and calls load if the value is not in memory. Calls with the same key run one at
// a time. A failed load is not cached.
func (c *Cache[V]) Get(ctx context.Context, key string, load func() (*V, error)) (*V, error) {
	unlock, err := c.loading.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()

	if value := c.lookup(key); value != nil {
		return value, nil
	}
	value, err := load()
	if err != nil {
		return nil, err
	}
	c.store(key, value)
	return value, nil
}

func (c *Cache[V]) lookup(key string) *V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values[key].Value()
}

// store adds a value, and drops the keys whose values have been garbage collected.
func (c *Cache[V]) store(key string, value *V) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if c.values == nil {
		c.values = map[string]weak.Pointer[V]{}
	}
	maps.DeleteFunc(c.values, func(_ string, old weak.Pointer[V]) bool { return old.Value() == nil })
	c.values[key] = weak.Make(value)
}
