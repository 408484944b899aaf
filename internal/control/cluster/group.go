package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/keylock"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// SingleHostPrefix begins the address of a server whose sandboxes are its own child processes. No other server could
// serve those sandboxes, so such a server must have the database to itself.
const SingleHostPrefix = "host:"

// Database is what a group needs of the database.
type Database interface {
	Join(ctx context.Context, r database.Replica) error
	Heartbeat(ctx context.Context) error
	Replicas(ctx context.Context) ([]*database.Replica, error)
	Fence(ctx context.Context, r database.Replica) error
	Leave(ctx context.Context) error
	TryLock(ctx context.Context, name string) (bool, error)
	Unlock(ctx context.Context, name string) error
	LockHolder(ctx context.Context, name string) (string, error)
}

// Config describes a server to Join.
type Config struct {
	DB Database
	// Address is where the other replicas reach Listener. For a single host it is only a name, which begins with
	// SingleHostPrefix.
	Address string
	// Listener accepts the other replicas' calls. It is nil for a single host.
	Listener net.Listener
	Identity *mtls.Identity
	// HeartbeatTimeout is how long a server may be silent before the others fence it.
	HeartbeatTimeout time.Duration
	// OnFenced is called if the others have fenced this server, which can then only exit.
	OnFenced func()
}

// Group is this server's view of the servers that use its database.
// The zero Group is a single host that no other server could share a database with, as with SQLite.
type Group struct {
	// ID identifies this replica. It is empty on a single host.
	ID string

	// locks serializes this process's callers. In a cluster, only the holder goes on to lock in the database.
	locks  keylock.Map
	topics topics
	// replica is nil on a single host.
	replica *replica
	// member is nil in the zero Group.
	member *member
}

// topology has the operations that differ between a single host and a replica of a cluster.
// Unless noted, each is described at the Group method of the same name.
type topology interface {
	isSelf(id string) bool
	heartbeatFresh() bool
	handOver(fn func())

	// peers lists the other replicas that are known.
	peers() []*peer
	// findPeer fails with ErrReplicaGone if the ID is not that of another member.
	findPeer(ctx context.Context, id string) (*peer, error)
	// serve lets the other replicas reach a handler.
	serve(route string, handler http.Handler)
	// publish queues a notification for the other replicas.
	publish(topic, subject string)

	// tryLock extends a lock that this process holds to the whole group. It returns a function that releases both,
	// or nil if another replica holds the lock.
	tryLock(ctx context.Context, name string, unlockLocal func()) (unlock func(), err error)
	lockHolder(ctx context.Context, name string) (id string, locked bool, err error)

	isLeader() bool
	// leader returns the ID of the replica that was last known to lead.
	leader() string
	// awaitLeadership reports false if ctx is canceled before this server leads.
	awaitLeadership(ctx context.Context) bool
	reconcile(ctx context.Context, what string, fn func(context.Context) error) error
}

func (g *Group) topology() topology {
	if g.replica == nil {
		return singleHost{locks: &g.locks}
	}
	return g.replica
}

// Join registers this server in the database, where it stays until Leave. Join waits until any silent server that it
// cannot share the database with has been fenced, and fails if such a server is alive.
func Join(ctx context.Context, config Config) (*Group, error) {
	g := &Group{}
	g.member = &member{config: config, id: strings.ToLower(rand.Text())}
	if config.Listener == nil {
		g.member.role = exclusiveHost{db: config.DB, topics: &g.topics}
	} else {
		g.ID = g.member.id
		g.replica = newReplica(g.member, &g.locks, &g.topics)
		g.member.role = g.replica
	}

	if err := g.member.join(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

// Leave removes this server from the database, which frees its locks and its sandboxes for the other replicas.
// The server's work must have stopped.
func (g *Group) Leave() {
	if g.member != nil {
		g.member.leave()
	}
}

// Clustered reports whether there may be other replicas. It is for choosing an implementation at startup, and for
// features that a cluster lacks. The group's other operations need no such check.
func (g *Group) Clustered() bool { return g.replica != nil }

// IsSelf reports whether a replica ID means this server. On a single host every ID does.
func (g *Group) IsSelf(id string) bool { return g.topology().isSelf(id) }

// IsMember reports whether a replica still belongs to the group.
func (g *Group) IsMember(ctx context.Context, id string) (bool, error) {
	if g.IsSelf(id) {
		return true, nil
	}
	_, err := g.topology().findPeer(ctx, id)
	if errors.Is(err, ErrReplicaGone) {
		return false, nil
	}
	return err == nil, err
}

// HeartbeatFresh reports whether this server's last heartbeat is so recent that it cannot have been fenced.
// Check it before an action that the database cannot fence, such as extending a pod's deadline.
func (g *Group) HeartbeatFresh() bool { return g.topology().heartbeatFresh() }

// HandOver is for a server that is stopping. It calls fn, which should save what only this server has, if the
// server's files will be lost with it, as a replica's are with its pod. A single host finds its files again at its
// next start, so there HandOver does nothing.
func (g *Group) HandOver(fn func()) { g.topology().handOver(fn) }
