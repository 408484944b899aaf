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
	"time"

	"github.com/paddock-run/paddock/internal/model/netpolicy"
)

const routeCacheTTL = 30 * time.Second

// NonPublicError is returned for a destination that is not public, which only the operator can open.
type NonPublicError struct {
	// Reason says what the destination is.
	Reason string
	// Hint names the flag that would open the destination.
	Hint string
}

func (r *NonPublicError) Error() string { return r.Reason + "; " + r.Hint }

// Route is a destination whose addresses have been checked.
type Route struct {
	Host string
	Port uint16
	// Addresses are tried in order. A proxied route has none if only the proxy can resolve the name.
	Addresses []netip.AddrPort
	proxy     *url.URL
}

// String returns "host:port".
func (r Route) String() string { return net.JoinHostPort(r.Host, strconv.Itoa(int(r.Port))) }

// Proxied reports whether the route goes through the operator's proxy.
func (r Route) Proxied() bool { return r.proxy != nil }

// Route resolves a host name or IP address and checks the result. It returns a *NonPublicError if any address is not
// public and the operator has not opened it.
//
// scheme selects the proxy. It is "http", "https" (which is also used for raw TCP) or "udp" (which is never proxied).
func (d *Dialer) Route(ctx context.Context, scheme, host string, port uint16) (Route, error) {
	route := Route{Host: host, Port: port}
	key := scheme + route.String()
	if cached, ok := d.cachedRoute(key); ok {
		return cached, nil
	}

	route, err := d.resolve(ctx, scheme, route)
	if err != nil {
		return Route{}, err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.routes[key] = route
	return route, nil
}

func (d *Dialer) cachedRoute(key string) (Route, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()

	if time.Since(d.routesResetAt) > routeCacheTTL {
		d.routes = map[string]Route{}
		d.routesResetAt = time.Now()
	}
	route, ok := d.routes[key]
	return route, ok
}

// resolve returns route with its proxy and addresses filled in.
func (d *Dialer) resolve(ctx context.Context, scheme string, route Route) (Route, error) {
	override := d.config.findOverride(route.Host, route.Port)
	if override != nil && override.To.IsValid() {
		route.Addresses = []netip.AddrPort{netip.AddrPortFrom(override.To, cmp.Or(override.ToPort, route.Port))}
		return route, nil
	}

	proxy, err := d.proxyFor(&url.URL{Scheme: scheme, Host: route.String()})
	if err != nil {
		return Route{}, fmt.Errorf("choose a proxy: %w", err)
	}
	route.proxy = proxy

	addresses, err := d.lookUp(ctx, route.Host)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		if route.Proxied() {
			return route, nil // A machine behind a proxy often has no DNS of its own.
		}
		// The whole DNSError would reveal the resolver's address to the sandbox.
		return Route{}, fmt.Errorf("the name cannot be resolved: %s", dnsErr.Err)
	}
	if err != nil {
		return Route{}, fmt.Errorf("resolve the name: %w", err)
	}

	hostAddresses, err := d.network.InterfaceAddrs()
	if err != nil {
		return Route{}, fmt.Errorf("list the host's own addresses: %w", err)
	}
	for _, address := range addresses {
		if override == nil {
			if err := d.checkPublic(route.Host, address, hostAddresses); err != nil {
				return Route{}, err
			}
		}
		route.Addresses = append(route.Addresses, netip.AddrPortFrom(address.Unmap(), route.Port))
	}
	return route, nil
}

func (d *Dialer) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if strings.Contains(host, ".") {
		host += "." // A trailing dot keeps the resolver from trying the host's search domains.
	}

	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return d.network.LookupNetIP(ctx, "ip", host)
}

// checkPublic returns a *NonPublicError unless address, which host has resolved to, may be dialed.
func (d *Dialer) checkPublic(host string, address netip.Addr, hostAddresses []net.Addr) error {
	description := netpolicy.DescribeNonPublic(address)
	if description == "" && containsAddress(hostAddresses, netpolicy.UnwrapIPv4(address)) {
		description = "an address of the server's own host"
	}
	if description == "" {
		return nil
	}

	if !IsAddress(host) {
		return &NonPublicError{
			Reason: "the name resolves to " + description,
			Hint:   "the operator can open it with `--resolve " + host + "`",
		}
	}
	if slices.ContainsFunc(d.config.PrivateRanges, func(opened netip.Prefix) bool { return opened.Contains(address) }) {
		return nil
	}
	return &NonPublicError{
		Reason: "it is " + description,
		Hint:   "the operator can open it with `--private-range " + host + "`",
	}
}

func containsAddress(interfaceAddresses []net.Addr, address netip.Addr) bool {
	return slices.ContainsFunc(interfaceAddresses, func(candidate net.Addr) bool {
		prefix, err := netip.ParsePrefix(candidate.String())
		return err == nil && prefix.Addr().Unmap() == address
	})
}
