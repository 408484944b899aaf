// Package keylock provides mutual exclusion by key within one process. It runs in the server.
//
// Callers wait on channels, so a context can cancel the wait and testing/synctest sees a waiter as durably blocked.
package keylock

import (
	"context"
	"sync"
)

// Map is a set of locks, one for each key. A key takes memory only while a caller holds or awaits its lock.
// The zero Map is ready to use, and must not be copied after first use.
type Map struct {
	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	// token has capacity 1 and is full while the lock is held.
	token chan struct{}
	// users counts the holder and the waiters. Map.mu guards it.
	users int
}

// Lock waits for the key's lock and returns the function that releases it. Waiters are served in order of arrival.
// If ctx is canceled during the wait, Lock returns the cause. A free lock is taken even if ctx is already canceled.
//
// Calls of unlock after the first do nothing, so a caller can both defer it and call it early.
func (m *Map) Lock(ctx context.Context, key string) (unlock func(), err error) {
	e := m.retain(key)
	if e.tryLock() {
		return m.unlocker(key, e), nil
	}

	select {
	case e.token <- struct{}{}:
		return m.unlocker(key, e), nil
	case <-ctx.Done():
		m.release(key, e)
		return nil, context.Cause(ctx)
	}
}

// TryLock is like Lock, but reports false instead of waiting if the lock is held.
func (m *Map) TryLock(key string) (unlock func(), ok bool) {
	e := m.retain(key)
	if !e.tryLock() {
		m.release(key, e)
		return nil, false
	}
	return m.unlocker(key, e), true
}

// Locked reports whether the key's lock is held at this moment.
func (m *Map) Locked(key string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()

	e := m.entries[key]
	return e != nil && len(e.token) > 0
}

func (e *entry) tryLock() bool {
	select {
	case e.token <- struct{}{}:
		return true
	default:
		return false
	}
}

func (m *Map) unlocker(key string, e *entry) func() {
	return sync.OnceFunc(func() {
		<-e.token
		m.release(key, e)
	})
}

// retain returns the key's entry, which stays in the map until the matching call of release.
func (m *Map) retain(key string) *entry {
	m.mu.Lock()
	defer m.mu.Unlock()

	e := m.entries[key]
	if e == nil {
		if m.entries == nil {
			m.entries = map[string]*entry{}
		}
		e = &entry{token: make(chan struct{}, 1)}
		m.entries[key] = e
	}
	e.users++
	return e
}

func (m *Map) release(key string, e *entry) {
	m.mu.Lock()
	defer m.mu.Unlock()

	e.users--
	if e.users == 0 {
		delete(m.entries, key)
	}
}
