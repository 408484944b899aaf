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

// routeKey is the context key under which RoundTrip passes the route to a transport's dial and proxy functions.
type routeKey struct{}

func routeFrom(ctx context.Context) Route {
	return ctx.Value(routeKey{}).(Route) //nolint:errcheck // RoundTrip always sets the route.
}

// transports has a connection pool for each way of speaking HTTP.
type transports struct {
	roots *x509.CertPool

	http1 *http.Transport
	// http2 uses HTTP/2 if the server offers it during the TLS handshake, and HTTP/1.1 otherwise.
	http2 *http.Transport
	// h2c uses HTTP/2 without TLS.
	h2c *http.Transport
	// proxied sends unencrypted HTTP/1.1 through the operator's proxy, and dials nothing but that proxy.
	proxied *http.Transport
}

var systemRoots = sync.OnceValue(func() *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool()
	}
	return roots
})

func (d *Dialer) newTransports() *transports {
	roots := systemRoots().Clone()
	roots.AppendCertsFromPEM([]byte(d.config.Roots))
	t := &transports{
		roots:   roots,
		http1:   d.newTransport(roots),
		http2:   d.newTransport(roots),
		h2c:     d.newTransport(roots),
		proxied: d.newTransport(roots),
	}

	t.http1.Protocols.SetHTTP1(true)
	t.http2.Protocols.SetHTTP1(true)
	t.http2.Protocols.SetHTTP2(true)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)

	t.proxied.Protocols.SetHTTP1(true)
	t.proxied.DialContext = d.network.DialContext
	t.proxied.Proxy = func(req *http.Request) (*url.URL, error) { return routeFrom(req.Context()).proxy, nil }
	return t
}

// newTransport returns a transport that ignores the address in the URL and dials the request's checked route.
func (d *Dialer) newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return d.Dial(ctx, "tcp", routeFrom(ctx))
		},
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		Protocols:              &http.Protocols{},
		DisableCompression:     true,
		TLSHandshakeTimeout:    dialTimeout,
		ExpectContinueTimeout:  time.Second,
		IdleConnTimeout:        time.Minute,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    32,
		MaxResponseHeaderBytes: 256 << 10,
		HTTP2: &http.HTTP2Config{
			MaxReceiveBufferPerConnection: 4<<20 - 1,
			MaxReceiveBufferPerStream:     1 << 20,
		},
	}
}

// RoundTrip sends a request along a route, in the request's own version of HTTP if the server supports it. It does
// not follow redirects.
func (d *Dialer) RoundTrip(route Route, req *http.Request) (*http.Response, error) {
	transport := d.transports().choose(route, req)
	d.hasTransports.Store(true)
	ctx := context.WithValue(req.Context(), routeKey{}, route)
	return transport.RoundTrip(req.WithContext(ctx))
}

func (t *transports) choose(route Route, req *http.Request) *http.Transport {
	unencrypted := req.URL.Scheme == "http"
	switch {
	case unencrypted && req.ProtoMajor == 2:
		return t.h2c
	case unencrypted && route.Proxied():
		return t.proxied
	case req.ProtoMajor == 2:
		return t.http2
	}
	return t.http1
}

// CloseIdleConnections closes the pooled connections that are not in use.
func (d *Dialer) CloseIdleConnections() {
	if !d.hasTransports.Load() {
		return
	}
	t := d.transports()
	for _, transport := range []*http.Transport{t.http1, t.http2, t.h2c, t.proxied} {
		transport.CloseIdleConnections()
	}
}

// Transport is an http.RoundTripper for the requests that the server itself makes on a user's behalf. It routes each
// request by its URL, and so applies the same checks as to a sandbox's requests.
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
