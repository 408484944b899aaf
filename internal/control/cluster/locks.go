package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Lock returns when nobody else, here or in another replica, has a name. unlock may be called more than once.
func (g *Group) Lock(ctx context.Context, name string) (unlock func(), err error) {
	leave, taken := g.enter(name)
	for ; leave == nil; leave, taken = g.enter(name) {
		select {
		case <-taken:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		unlock, err = g.acquire(ctx, name, leave)
		if unlock != nil {
			return unlock, nil
		} else if err == nil {
			time.Sleep(pause)
			err = context.Cause(ctx)
		}
		if err != nil {
			leave()
			return nil, err
		}
	}
}

// TryLock is Lock, but unlock is nil if another has the name.
func (g *Group) TryLock(ctx context.Context, name string) (unlock func(), err error) {
	if leave, _ := g.enter(name); leave != nil {
		unlock, err = g.acquire(ctx, name, leave)
		if unlock == nil {
			leave()
		}
	}
	return unlock, err
}

// LockHolder returns the replica that has a name, which may be this one, and whether any has.
func (g *Group) LockHolder(ctx context.Context, name string) (replica string, held bool, err error) {
	g.mu.Lock()
	held = g.turns[name] != nil
	g.mu.Unlock()
	if g.Clustered() {
		replica, err = g.config.DB.LockHolder(ctx, name)
		held = replica != ""
	}
	return replica, held, err
}

// enter takes a name among this server's own callers, or else returns what closes when it is free.
func (g *Group) enter(name string) (leave func(), taken <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if other := g.turns[name]; other != nil {
		return nil, other
	} else if g.turns == nil {
		g.turns = map[string]chan struct{}{}
	}
	mine := make(chan struct{})
	g.turns[name] = mine
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.turns, name)
		close(mine)
	}), nil
}

func (g *Group) acquire(ctx context.Context, name string, leave func()) (unlock func(), err error) {
	if !g.Clustered() {
		return leave, nil
	}
	got, err := g.config.DB.TryLock(ctx, name)
	g.owe(name, err != nil)
	if !got { // a call that has failed may have got it too
		return nil, err
	}
	return sync.OnceFunc(func() {
		defer leave()
		g.owe(name, g.config.DB.Unlock(ctx, name) != nil)
	}), nil
}

func (g *Group) owe(name string, owed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.owed, name)
	if owed {
		g.owed[name] = true
	}
}

// repay gives back the leases that could not be while the database was away.
func (g *Group) repay(ctx context.Context) {
	g.mu.Lock()
	names := slices.Collect(maps.Keys(g.owed))
	g.mu.Unlock()
	for began := time.Now(); len(names) > 0 && time.Since(began) < g.config.HeartbeatTimeout/10; names = names[1:] {
		if leave, _ := g.enter(names[0]); leave != nil {
			g.owe(names[0], g.config.DB.Unlock(ctx, names[0]) != nil)
			leave()
		}
	}
}
