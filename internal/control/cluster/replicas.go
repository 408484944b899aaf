// Package cluster lets several servers share one database. Each shows that it lives by a counter in its row. One whose
// counter stands still loses its row, and with that its leases and its right to write, so no two clocks are ever compared.
package cluster

import (
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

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

// Config is what a member is made of.
type Config struct {
	DB Database
	// Address is where the others reach Listener. With no Listener it only names a server that must have the database to itself.
	Address  string
	Listener net.Listener
	Identity *mtls.Identity
	// HeartbeatTimeout is how long a replica may be silent.
	HeartbeatTimeout time.Duration
	// OnFenced is called if the others have taken this one for dead. It can then do nothing but end.
	OnFenced func()
}

// Group is this server's part in the whole. The zero value is a server that is alone, and does all in its own memory.
type Group struct {
	// ID is empty for one that is alone.
	ID string

	config  Config
	client  *http.Client
	mux     http.ServeMux
	stop    context.CancelFunc
	working sync.WaitGroup
	// looking keeps an older list of the members from replacing a newer.
	looking chan struct{}

	mu    sync.Mutex
	peers map[string]*peer
	// beaten is when the last beat that worked was begun, and leader who led then.
	beaten time.Time
	leader string
	leads  bool
	// upset closes when a replica has gone, or the database has come back.
	upset chan struct{}
	// turns has a channel for each lock that is held here, which closes with its release. owed are leases yet to be given back.
	turns map[string]chan struct{}
	owed  map[string]bool
	// topics has who hears each.
	topics map[string]func(subject string)
}

// Join adds this server to those of a database. It stays until Leave.
func Join(ctx context.Context, config Config) (*Group, error) {
	id := strings.ToLower(rand.Text())
	g := &Group{config: config, looking: make(chan struct{}, 1), peers: map[string]*peer{}, upset: make(chan struct{}), owed: map[string]bool{}}
	if config.Listener != nil {
		g.ID = id
		g.client = mtls.NewHTTPClient(func(ctx context.Context, host string) (net.Conn, error) {
			return config.Identity.Dial(ctx, host, mtls.Control)
		})
	}
	if err := config.DB.Join(ctx, database.Replica{ID: id, Address: config.Address}); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	g.stop = stop
	m := &member{Group: g, id: id}
	if err := m.settleIn(ctx); err != nil {
		g.Leave()
		return nil, err
	}
	g.working.Go(func() { m.live(life) })
	if g.Clustered() {
		g.routes()
		g.working.Go(func() { _ = config.Identity.Serve(life, config.Listener, &g.mux, nil) }) // it ends only with life
		g.greet(ctx)
	}
	return g, nil
}

// Leave hands all that this server held to the others. Its work must have stopped.
func (g *Group) Leave() {
	if g.stop == nil {
		return
	}
	g.stop()
	g.working.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if g.config.DB.Leave(ctx) == nil && g.Clustered() { // else they will find it silent
		g.greet(ctx)
	}
}

// Clustered reports whether there may be other replicas.
func (g *Group) Clustered() bool { return g.ID != "" }

// IsSelf reports whether a replica is this one.
func (g *Group) IsSelf(replica string) bool { return !g.Clustered() || replica == g.ID }

// HeartbeatFresh reports whether this replica surely has not been deposed.
func (g *Group) HeartbeatFresh() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.Clustered() || time.Since(g.beaten) < g.config.HeartbeatTimeout
}

// IsMember reports whether a replica is a member.
func (g *Group) IsMember(ctx context.Context, replica string) (bool, error) {
	if g.IsSelf(replica) {
		return true, nil
	}
	p, err := g.peer(ctx, replica)
	return p != nil, err
}
