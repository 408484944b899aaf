// Package workgroup tracks the work of a service in the server, so that shutdown can wait for that work to finish.
package workgroup

import (
	"context"
	"sync"
)

// Group counts work in progress. Unlike a sync.WaitGroup, it can be given new work while Wait is waiting.
type Group struct {
	stopping <-chan struct{}

	mu      sync.Mutex
	running int
	idle    *sync.Cond
}

// New returns a group that accepts work until lifetime ends.
func New(lifetime context.Context) *Group {
	g := &Group{stopping: lifetime.Done()}
	g.idle = sync.NewCond(&g.mu)
	return g
}

// Begin adds the caller's own work to the group, and reports whether it did. It refuses once the lifetime has ended.
// After true, the caller must call End.
func (g *Group) Begin() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-g.stopping:
		return false
	default:
		g.running++
		return true
	}
}

// End marks the end of work that Begin added.
func (g *Group) End() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 {
		g.idle.Broadcast()
	}
}

// Go runs fn in a new goroutine. It does so even after the lifetime has ended, because fn may have cleanup to do.
func (g *Group) Go(fn func()) {
	g.mu.Lock()
	g.running++
	g.mu.Unlock()
	go func() {
		defer g.End()
		fn()
	}()
}

// Wait returns when the lifetime has ended and no work is in progress.
func (g *Group) Wait() {
	<-g.stopping
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.running > 0 {
		g.idle.Wait()
	}
}
