package tools

import (
	"context"
	"sync"
)

// turns puts in order the calls that a model makes at once, where each must see what the last one did.
type turns struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

func (t *turns) take(ctx context.Context, name string, fn func() error) error {
	t.mu.Lock()
	for t.held[name] != nil {
		over := t.held[name]
		t.mu.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
			return ctx.Err()
		}
		t.mu.Lock()
	}
	if t.held == nil {
		t.held = map[string]chan struct{}{}
	}
	t.held[name] = make(chan struct{})
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.held[name])
		delete(t.held, name)
	}()
	return fn()
}
