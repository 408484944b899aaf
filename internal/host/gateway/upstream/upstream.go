// Package upstream reaches the outside for those who are not trusted with the
// host's own network. It resolves a name, checks the result, and dials that very address.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

const (
	dialTimeout = 30 * time.Second
	// remembered is how long a lookup is used for.
	remembered = 30 * time.Second
)

// Network is the host's, or a test's.
type Network interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	OwnAddresses() ([]net.Addr, error)
}

// HostNetwork is the real network.
type HostNetwork struct {
	net.Resolver
	net.Dialer
}

// OwnAddresses implements Network.
func (*HostNetwork) OwnAddresses() ([]net.Addr, error) { return net.InterfaceAddrs() }

// NonPublicError is a destination that only the operator can open.
type NonPublicError struct{ Reason, Hint string }

func (r *NonPublicError) Error() string { return r.Reason + "; " + r.Hint }

// Route is a destination that has been checked.
type Route struct {
	Host string
	Port uint16
	// Addresses are tried in turn. Behind a proxy, there are none if only it can resolve the name.
	Addresses []netip.AddrPort
	proxy     *url.URL
}

func (r Route) String() string { return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))) }

// Proxied reports whether the route goes through the operator's proxy.
func (r Route) Proxied() bool { return r.proxy != nil }

// Dialer makes routes, and follows them.
type Dialer struct {
	config  Config
	network Network
	proxy   func(*url.URL) (*url.URL, error)
	// transports is made at the first request, since most sandboxes send none.
	transports func() *transports
	used       atomic.Bool

	mu     sync.Mutex
	routes map[string]Route
	since  time.Time
}

// New returns a dialer with no connections.
func New(config Config, network Network) *Dialer {
	d := &Dialer{config: config, network: network, proxy: config.Proxy.ProxyFunc()}
	d.transports = sync.OnceValue(d.newTransports)
	return d
}

// Route finds the way to a name or an address. scheme is http, https (which
// any other TCP follows too) or udp. It fails with a *Refusal if there is no public one.
func (d *Dialer) Route(ctx context.Context, scheme, host string, port uint16) (Route, error) {
	route := Route{Host: host, Port: port}
	key := scheme + route.String()
	d.mu.Lock()
	if time.Since(d.since) > remembered {
		d.routes = map[string]Route{}
		d.since = time.Now()
	}
	known, ok := d.routes[key]
	d.mu.Unlock()
	if ok {
		return known, nil
	}
	if err := d.find(ctx, scheme, &route); err != nil {
		return route, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.routes[key] = route
	return route, nil
}

func (d *Dialer) find(ctx context.Context, scheme string, route *Route) (err error) {
	override := d.config.override(route.Host, route.Port)
	if override != nil && override.To.IsValid() {
		route.Addresses = []netip.AddrPort{netip.AddrPortFrom(override.To, cmp.Or(override.ToPort, route.Port))}
		return nil
	}
	if route.proxy, err = d.proxy(&url.URL{Scheme: scheme, Host: route.String()}); err != nil {
		return err
	}
	found, err := d.lookup(ctx, route.Host)
	if dns, ok := errors.AsType[*net.DNSError](err); ok && route.proxy != nil {
		return nil // a host behind a proxy often has no DNS of its own
	} else if ok {
		return fmt.Errorf("the name cannot be resolved: %s", dns.Err) // without the resolver's address
	}
	own, ownErr := d.network.OwnAddresses()
	if err := errors.Join(err, ownErr); err != nil {
		return err
	}
	for _, address := range found {
		if refusal := d.check(route.Host, address, own); refusal != nil && override == nil {
			return refusal
		}
		route.Addresses = append(route.Addresses, netip.AddrPortFrom(address.Unmap(), route.Port))
	}
	return nil
}

func (d *Dialer) lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if strings.Contains(host, ".") {
		host += "." // so that the host's search domains are not tried
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return d.network.LookupNetIP(ctx, "ip", host)
}

func (d *Dialer) check(host string, address netip.Addr, own []net.Addr) *NonPublicError {
	what := netpolicy.NotPublic(address)
	if what == "" && slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr().Unmap() == netpolicy.Plain(address)
	}) {
		what = "an address of the server's own host"
	}
	switch {
	case what == "":
		return nil
	case !IsAddress(host):
		return &NonPublicError{Reason: "the name resolves to " + what, Hint: "the operator can open it with `--resolve " + host + "`"}
	case slices.ContainsFunc(d.config.PrivateRanges, func(p netip.Prefix) bool { return p.Contains(address) }):
		return nil
	}
	return &NonPublicError{Reason: "it is " + what, Hint: "the operator can open it with `--private-range " + host + "`"}
}

// IsAddress tells an address from a name.
func IsAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Dial follows a route. network is tcp or udp.
func (d *Dialer) Dial(ctx context.Context, network string, route Route) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if route.proxy != nil {
		return d.dialThroughProxy(ctx, route)
	}
	return d.race(ctx, network, route.Addresses)
}

// race starts on the next address when one fails or is slow, so that a dead
// address, or IPv6 that leads nowhere, costs only a moment.
func (d *Dialer) race(ctx context.Context, network string, addresses []netip.AddrPort) (net.Conn, error) {
	const headStart = 300 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	won := make(chan net.Conn)
	lost := make(chan error, len(addresses))
	err := errors.New("there is no address")
	for started, failed := 0, 0; failed < len(addresses); {
		var slow <-chan time.Time
		if started < len(addresses) {
			address := addresses[started].String()
			started = started + 1
			slow = time.After(headStart)
			go func() {
				conn, err := d.network.DialContext(ctx, network, address)
				if err != nil {
					lost <- err
					return
				}
				select {
				case won <- conn:
				case <-ctx.Done():
					lost <- errors.Join(ctx.Err(), conn.Close())
				}
			}()
		}
		select {
		case conn := <-won:
			return conn, nil
		case err = <-lost:
			failed++
		case <-slow:
		}
	}
	return nil, err
}
