package cluster

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// leaderLock is the lock that the leader holds until it leaves or is fenced.
const leaderLock = "leader"

// IsLeader reports whether this server runs the background tasks that only one replica may run.
func (g *Group) IsLeader() bool { return g.topology().isLeader() }

// RunAsLeader waits until this server is the leader, and then calls task. It returns early if ctx is canceled.
func (g *Group) RunAsLeader(ctx context.Context, task func(context.Context)) {
	if g.topology().awaitLeadership(ctx) {
		task(ctx)
	}
}

func (r *replica) isLeader() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leading
}

func (r *replica) leader() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leaderID
}

func (r *replica) awaitLeadership(ctx context.Context) bool {
	for !r.isLeader() {
		disruption := r.nextDisruption()
		// An error can be ignored, because the heartbeat logs an outage and signals its end.
		if acquired, _ := r.db.TryLock(ctx, leaderLock); acquired {
			break
		}
		select {
		case <-disruption:
		case <-time.After(r.member.config.HeartbeatTimeout):
		case <-ctx.Done():
			return false
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.leaderID = r.member.id
	r.leading = true
	return true
}

// refreshLeader reads which replica leads.
//
// Locks are not synced to disk, so a crash of the database can lose the leader's lock. The leader then takes the lock
// again. If another replica was quicker there are two leaders, and this replica treats itself as fenced.
func (r *replica) refreshLeader(ctx context.Context) error {
	wasLeader := r.isLeader()
	id, err := r.db.LockHolder(ctx, leaderLock)
	if err != nil {
		return err
	}

	if wasLeader && !r.isSelf(id) {
		acquired, err := r.db.TryLock(ctx, leaderLock)
		if err != nil {
			return err
		}
		if !acquired {
			return database.ErrFenced
		}
		id = r.member.id
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.leaderID = id
	return nil
}
