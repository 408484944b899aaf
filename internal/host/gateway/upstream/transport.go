package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"
)

type routeKey struct{}

func routeOf(ctx context.Context) Route { return ctx.Value(routeKey{}).(Route) } //nolint:errcheck // RoundTrip has set it

// transports keep the connections, a set for each way of speaking HTTP.
type transports struct {
	roots *x509.CertPool
	// one is HTTP/1.1, two is HTTP/2 where TLS offers it, and plainTwo is HTTP/2 with no TLS.
	one, two, plainTwo *http.Transport
	// proxied is plain HTTP through the operator's proxy, which is the only thing that it dials.
	proxied *http.Transport
}

var systemRoots = sync.OnceValue(func() *x509.CertPool {
	if roots, err := x509.SystemCertPool(); err == nil {
		return roots
	}
	return x509.NewCertPool()
})

func (d *Dialer) newTransports() *transports {
	t := &transports{roots: systemRoots().Clone()}
	t.roots.AppendCertsFromPEM([]byte(d.config.Roots))
	build := func(enable ...func(*http.Protocols, bool)) *http.Transport {
		transport := &http.Transport{
			DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return d.Dial(ctx, "tcp", routeOf(ctx)) },
			TLSClientConfig: &tls.Config{RootCAs: t.roots, MinVersion: tls.VersionTLS12},
			Protocols:       &http.Protocols{}, DisableCompression: true,
			TLSHandshakeTimeout: dialTimeout, ExpectContinueTimeout: time.Second, IdleConnTimeout: time.Minute,
			MaxIdleConns: 64, MaxIdleConnsPerHost: 32, MaxResponseHeaderBytes: 256 << 10,
			HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: 4<<20 - 1, MaxReceiveBufferPerStream: 1 << 20},
		}
		for _, set := range enable {
			set(transport.Protocols, true)
		}
		return transport
	}
	t.one, t.proxied = build((*http.Protocols).SetHTTP1), build((*http.Protocols).SetHTTP1)
	t.two, t.plainTwo = build((*http.Protocols).SetHTTP1, (*http.Protocols).SetHTTP2), build((*http.Protocols).SetUnencryptedHTTP2)
	t.proxied.DialContext = d.network.DialContext
	t.proxied.Proxy = func(req *http.Request) (*url.URL, error) { return routeOf(req.Context()).proxy, nil }
	return t
}

// RoundTrip sends a request along a route, in the version of HTTP that it came
// in if the server has that. It follows no redirect.
func (d *Dialer) RoundTrip(route Route, req *http.Request) (*http.Response, error) {
	t := d.transports()
	transport := t.one
	switch plain := req.URL.Scheme == "http"; {
	case plain && req.ProtoMajor == 2:
		transport = t.plainTwo
	case plain && route.proxy != nil:
		transport = t.proxied
	case req.ProtoMajor == 2:
		transport = t.two
	}
	d.used.Store(true)
	return transport.RoundTrip(req.WithContext(context.WithValue(req.Context(), routeKey{}, route)))
}

// Close drops the connections that are not in use.
func (d *Dialer) Close() {
	if !d.used.Load() {
		return
	}
	t := d.transports()
	for _, transport := range []*http.Transport{t.one, t.two, t.plainTwo, t.proxied} {
		transport.CloseIdleConnections()
	}
}

// Transport is for the server's own requests on a user's behalf. Each is routed by its URL, and so checked as a sandbox's is.
type Transport struct{ *Dialer }

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	host, port, err := ParseDestination(req.URL.Scheme + "://" + req.URL.Host)
	if err != nil {
		return nil, err
	}
	route, err := t.Route(req.Context(), req.URL.Scheme, host, port)
	if err != nil {
		return nil, err
	}
	return t.Dialer.RoundTrip(route, req)
}
