package cluster

import (
	"context"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// leadership is the lease of the replica that does the chores. It keeps that for life.
const leadership = "leader"

// repeatEvery bounds how long work lies that no departure and no outage has told of.
const repeatEvery = 30 * time.Second

func (g *Group) nextUpset() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.upset
}

// IsLeader reports whether this replica does the chores.
func (g *Group) IsLeader() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.leads || !g.Clustered()
}

// RunAsLeader calls chore once this replica leads, unless ctx ends first.
func (g *Group) RunAsLeader(ctx context.Context, chore func(context.Context)) {
	for !g.IsLeader() {
		upset := g.nextUpset()
		if won, _ := g.config.DB.TryLock(ctx, leadership); won { // the beat tells of an outage
			break
		}
		select {
		case <-upset:
		case <-time.After(g.config.HeartbeatTimeout):
		case <-ctx.Done():
			return
		}
	}
	g.mu.Lock()
	g.leader = g.ID
	g.leads = true
	g.mu.Unlock()
	chore(ctx)
}

// Reconcile has takeUp look for work that nobody is doing. That is once for a server that is alone.
// A replica goes on in the background until ctx ends, and looks at once when another has gone.
func (g *Group) Reconcile(ctx context.Context, what string, takeUp func(context.Context) error) error {
	upset := g.nextUpset()
	if err := takeUp(ctx); err != nil || !g.Clustered() {
		return err
	}
	g.working.Go(func() {
		for pause := repeatEvery; ; {
			select {
			case <-upset:
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
			upset = g.nextUpset()
			pause = repeatEvery
			if err := takeUp(ctx); err != nil && ctx.Err() == nil && g.HeartbeatFresh() {
				slog.Warn("cannot take up "+what, "error", err)
				pause = 2 * time.Second
			}
		}
	})
	return nil
}

// findLeader also sees to a lease that the database has lost in a crash, before it was synced.
func (g *Group) findLeader(ctx context.Context) (string, error) {
	led := g.Clustered() && g.IsLeader()
	leader, err := g.config.DB.LockHolder(ctx, leadership)
	if err != nil || !led || leader == g.ID {
		return leader, err
	} else if won, err := g.config.DB.TryLock(ctx, leadership); won || err != nil {
		return g.ID, err
	}
	return "", database.ErrFenced
}
