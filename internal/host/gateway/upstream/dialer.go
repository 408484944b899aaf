// Package upstream makes outbound connections for callers that must not reach the host's private network: a
// sandbox's gateway in the runner, and the server when it contacts a URL that a user gave it.
//
// A Dialer resolves a name, checks that every address is public, and then dials exactly those addresses. A second
// DNS answer therefore cannot redirect the connection.
package upstream

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// fallbackDelay is how long an address may take to connect before the next address is tried alongside it.
	fallbackDelay = 300 * time.Millisecond
)

// Network is the part of the host's networking that a Dialer uses. Tests replace it.
type Network interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	// InterfaceAddrs returns the host's own addresses.
	InterfaceAddrs() ([]net.Addr, error)
}

// HostNetwork is the real Network.
type HostNetwork struct {
	net.Resolver
	net.Dialer
}

// InterfaceAddrs implements Network.
func (*HostNetwork) InterfaceAddrs() ([]net.Addr, error) {
	return net.InterfaceAddrs() //nolint:wrapcheck // The caller names the operation.
}

// Dialer resolves destinations to checked routes, and connects along them. It is safe for concurrent use.
type Dialer struct {
	config   Config
	network  Network
	proxyFor func(*url.URL) (*url.URL, error)

	// transports is lazy because most sandboxes never send a request, and loading the root certificates is slow.
	transports    func() *transports
	hasTransports atomic.Bool

	// mu guards the cache of routes, which is emptied as a whole when it is older than routeCacheTTL.
	mu            sync.Mutex
	routes        map[string]Route
	routesResetAt time.Time
}

// New returns a Dialer that connects through network.
func New(config Config, network Network) *Dialer {
	d := &Dialer{config: config, network: network, proxyFor: config.Proxy.ProxyFunc()}
	d.transports = sync.OnceValue(d.newTransports)
	return d
}

// Dial connects along a route. network is "tcp" or "udp".
func (d *Dialer) Dial(ctx context.Context, network string, route Route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()

	if route.Proxied() {
		return d.dialThroughProxy(ctx, route)
	}
	return d.dialFirstAvailable(ctx, network, route.Addresses)
}

// dialFirstAvailable returns the first connection that succeeds, or else the last error. It moves on to the next
// address as soon as an attempt fails or is slow, so that a dead address or broken IPv6 costs only a moment.
func (d *Dialer) dialFirstAvailable(ctx context.Context, network string, addresses []netip.AddrPort) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	connected := make(chan net.Conn)
	failed := make(chan error, len(addresses))
	attempt := func(address netip.AddrPort) {
		conn, err := d.network.DialContext(ctx, network, address.String())
		if err != nil {
			failed <- err
			return
		}
		select {
		case connected <- conn:
		case <-ctx.Done():
			failed <- errors.Join(ctx.Err(), conn.Close())
		}
	}

	lastErr := errors.New("the host has no address")
	untried := addresses
	for failures := 0; failures < len(addresses); {
		var tooSlow <-chan time.Time
		if len(untried) > 0 {
			tooSlow = time.After(fallbackDelay)
			go attempt(untried[0])
			untried = untried[1:]
		}

		select {
		case conn := <-connected:
			return conn, nil
		case lastErr = <-failed:
			failures++
		case <-tooSlow:
		}
	}
	return nil, lastErr
}
