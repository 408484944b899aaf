package cluster

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/keylock"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// routeHello asks a replica to read the list of members again.
	routeHello      = "/v1/hello"
	announceTimeout = time.Second
)

// replica is the topology and the role of a server in a cluster.
type replica struct {
	member *member
	db     Database
	locks  *keylock.Map
	topics *topics
	client *http.Client
	mux    http.ServeMux
	// refreshing is held while the members are read, so that an older list cannot replace a newer one.
	refreshing chan struct{}

	mu       sync.Mutex
	peerByID map[string]*peer
	leaderID string
	leading  bool
	// disruption is closed and replaced when a replica has gone or the database has recovered.
	disruption chan struct{}
	// leakedLocks names the locks that the database may still record for this replica, though no caller holds them.
	leakedLocks map[string]struct{}
}

func newReplica(m *member, locks *keylock.Map, topics *topics) *replica {
	dial := func(ctx context.Context, host string) (net.Conn, error) {
		return m.config.Identity.Dial(ctx, host, mtls.Control)
	}
	return &replica{
		member:      m,
		db:          m.config.DB,
		locks:       locks,
		topics:      topics,
		client:      mtls.NewHTTPClient(dial),
		refreshing:  make(chan struct{}, 1),
		peerByID:    map[string]*peer{},
		disruption:  make(chan struct{}),
		leakedLocks: map[string]struct{}{},
	}
}

func (r *replica) isSelf(id string) bool { return id == r.member.id }

func (r *replica) heartbeatFresh() bool {
	return r.member.sinceHeartbeat() < r.member.config.HeartbeatTimeout
}

func (*replica) handOver(fn func()) { fn() }

func (r *replica) serve(route string, handler http.Handler) { r.mux.Handle(route, handler) }

func (*replica) canShareWith(other *database.Replica) bool {
	return !strings.HasPrefix(other.Address, SingleHostPrefix)
}

func (r *replica) readMembers(ctx context.Context) ([]*database.Replica, error) {
	members, err := r.refreshPeers(ctx)
	if err != nil {
		return nil, err
	}
	return members, r.refreshLeader(ctx)
}

func (r *replica) start(ctx, lifetime context.Context) {
	r.serve(routeHello, rpc.JSONHandler(func(ctx context.Context, _ struct{}) (struct{}, error) {
		_, err := r.refreshPeers(ctx)
		return struct{}{}, err
	}))
	r.serve(routeNotifications, rpc.JSONHandler(r.topics.receive))
	r.serve("/", rpc.StreamHandler(func(io.Writer, *http.Request) error {
		return errdefs.New(errdefs.Unavailable, "%s is still starting, or runs a different release", peerName).
			WithHint("try again")
	}))

	config := r.member.config
	r.member.workers.Go(func() {
		_ = config.Identity.Serve(lifetime, config.Listener, &r.mux, nil) // It returns only when lifetime is canceled.
	})
	r.announce(ctx)
}

func (r *replica) heartbeatSucceeded(ctx context.Context) { r.releaseLeakedLocks(ctx) }

func (r *replica) databaseRecovered() { r.signalDisruption() }

func (r *replica) heartbeatsStopped() {
	for _, p := range r.peers() {
		p.endMembership()
	}
}

func (r *replica) left(ctx context.Context) { r.announce(ctx) }

// announce tells the other replicas that the members have changed. It may fail, since they would find out at their
// next heartbeat.
func (r *replica) announce(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()

	var calls sync.WaitGroup
	for _, p := range r.peers() {
		calls.Go(func() { _, _ = rpc.CallJSON[struct{}](ctx, p.client, peerName, p.url(routeHello), struct{}{}) })
	}
	calls.Wait()
}

func (r *replica) peers() []*peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.peerByID))
}

func (r *replica) knownPeer(id string) *peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peerByID[id]
}

func (r *replica) findPeer(ctx context.Context, id string) (*peer, error) {
	if p := r.knownPeer(id); p != nil {
		return p, nil
	}

	// The replica may have joined since the last heartbeat.
	if _, err := r.refreshPeers(ctx); err != nil {
		return nil, err
	}
	if p := r.knownPeer(id); p != nil {
		return p, nil
	}
	return nil, ErrReplicaGone
}

// refreshPeers reads the members from the database, and returns them.
func (r *replica) refreshPeers(ctx context.Context) ([]*database.Replica, error) {
	select {
	case r.refreshing <- struct{}{}:
		defer func() { <-r.refreshing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	members, err := r.db.Replicas(ctx)
	if err != nil {
		return nil, err
	}
	if departures := r.setPeers(members); departures > 0 {
		r.signalDisruption()
	}
	return members, nil
}

func (r *replica) setPeers(members []*database.Replica) (departures int) {
	r.mu.Lock()
	defer r.mu.Unlock()

	departed := maps.Clone(r.peerByID)
	for _, m := range members {
		delete(departed, m.ID)
		if !r.isSelf(m.ID) && r.peerByID[m.ID] == nil && r.canShareWith(m) {
			p := newPeer(m, r.client)
			r.peerByID[m.ID] = p
			go p.sendNotifications(r.member.config.HeartbeatTimeout)
		}
	}

	for id, p := range departed {
		p.endMembership()
		delete(r.peerByID, id)
	}
	return len(departed)
}

// signalDisruption has every subscriber and reconciler check its state again, because notifications may have been
// lost and work may have been orphaned.
func (r *replica) signalDisruption() {
	r.mu.Lock()
	close(r.disruption)
	r.disruption = make(chan struct{})
	r.mu.Unlock()

	r.topics.notifyAll()
}

// nextDisruption returns a channel that is closed at the next call of signalDisruption.
func (r *replica) nextDisruption() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.disruption
}
