package cluster

import (
	"context"
	"net/http"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// singleHost is the topology of a group of one, which coordinates in memory alone.
type singleHost struct{ locks *keylock.Map }

func (singleHost) isSelf(string) bool   { return true }
func (singleHost) heartbeatFresh() bool { return true }
func (singleHost) handOver(func())      {}

func (singleHost) peers() []*peer                                  { return nil }
func (singleHost) findPeer(context.Context, string) (*peer, error) { return nil, ErrReplicaGone }
func (singleHost) serve(string, http.Handler)                      {}
func (singleHost) publish(string, string)                          {}

func (singleHost) tryLock(_ context.Context, _ string, unlockLocal func()) (func(), error) {
	return unlockLocal, nil
}

func (h singleHost) lockHolder(_ context.Context, name string) (string, bool, error) {
	return "", h.locks.Locked(name), nil
}

func (singleHost) isLeader() bool                       { return true }
func (singleHost) leader() string                       { return "" }
func (singleHost) awaitLeadership(context.Context) bool { return true }

// reconcile runs fn once, because work can be orphaned only by a restart of this very server.
func (singleHost) reconcile(ctx context.Context, _ string, fn func(context.Context) error) error {
	return fn(ctx)
}

// exclusiveHost is the role of a single host on PostgreSQL, whose heartbeats only keep other servers out.
type exclusiveHost struct {
	db     Database
	topics *topics
}

func (exclusiveHost) canShareWith(*database.Replica) bool { return false }

func (h exclusiveHost) readMembers(ctx context.Context) ([]*database.Replica, error) {
	return h.db.Replicas(ctx)
}

func (h exclusiveHost) databaseRecovered() { h.topics.notifyAll() }

func (exclusiveHost) start(_, _ context.Context)         {}
func (exclusiveHost) heartbeatSucceeded(context.Context) {}
func (exclusiveHost) heartbeatsStopped()                 {}
func (exclusiveHost) left(context.Context)               {}
