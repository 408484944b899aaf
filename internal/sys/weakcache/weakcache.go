// Package weakcache lets concurrent users share one copy of a large value that never changes.
// A value stays in memory only while somebody refers to it.
package weakcache

import (
	"context"
	"maps"
	"sync"
	"weak"
)

// Cache finds values by key. Its zero value is ready to use.
type Cache[V any] struct {
	mu      sync.Mutex
	entries map[string]*entry[V]
}

type entry[V any] struct {
	// lock is held to read or load the value.
	lock  chan struct{}
	value weak.Pointer[V]
	// callers counts the calls of Get that use the entry. The cache's mutex guards it.
	callers int
}

// Get returns the value of a key, and calls load if nobody has it. Calls for one key run one after another.
func (c *Cache[V]) Get(ctx context.Context, key string, load func() (*V, error)) (*V, error) {
	e := c.enter(key)
	defer c.leave(e)
	select {
	case e.lock <- struct{}{}:
		defer func() { <-e.lock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if value := e.value.Value(); value != nil {
		return value, nil
	}
	value, err := load()
	if err != nil {
		return nil, err
	}
	e.value = weak.Make(value)
	return value, nil
}

func (c *Cache[V]) enter(key string) *entry[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		if c.entries == nil {
			c.entries = map[string]*entry[V]{}
		}
		maps.DeleteFunc(c.entries, func(_ string, old *entry[V]) bool {
			return old.callers == 0 && old.value.Value() == nil
		})
		e = &entry[V]{lock: make(chan struct{}, 1)}
		c.entries[key] = e
	}
	e.callers++
	return e
}

func (c *Cache[V]) leave(e *entry[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.callers--
}
