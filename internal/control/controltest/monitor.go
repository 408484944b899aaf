package controltest

import (
	"context"
	"sync"
)

// monitor is a mutex whose holder can wait for a change to the state that the mutex guards.
type monitor struct {
	sync.Mutex

	changed chan struct{}
}

// notify wakes every waiter. The caller holds the lock.
func (m *monitor) notify() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// waitUntil returns when ready reports true or ctx ends. The caller holds the lock, which is released meanwhile.
func (m *monitor) waitUntil(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.Lock()
	}
	return nil
}
