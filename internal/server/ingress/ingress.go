// Package ingress is the reverse proxy behind the URLs of sandboxes' ports. It runs in the server.
//
// Each port has a host name of its own, so a sandbox's pages share no origin with the API, the dashboard or each other.
// The server inside the sandbox is untrusted: it never sees Paddock's credentials, and cannot set cookies for other
// hosts. Package ports decides which visitors are let in.
package ingress

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// Ingress proxies visitors' requests to the ports of sandboxes.
type Ingress struct {
	ports *ports.Service
	proxy *httputil.ReverseProxy
}

// New returns an ingress for the ports that a service exposes.
func New(service *ports.Service) *Ingress {
	in := &Ingress{ports: service}
	in.proxy = &httputil.ReverseProxy{
		Rewrite:        in.rewrite,
		ModifyResponse: confineCookies,
		// Every write is flushed at once, so that streamed replies are not held back.
		FlushInterval: -1,
		// A sandbox must not be able to fill the server's log with broken replies.
		ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return visitOf(ctx).Dial(ctx) },
			TLSClientConfig: &tls.Config{
				InsecureSkipVerify: true, //nolint:gosec // the connection leads into the sandbox, whatever its certificate says
			},
			DisableCompression:     true,
			MaxIdleConnsPerHost:    8,
			IdleConnTimeout:        4 * time.Second,
			MaxResponseHeaderBytes: 256 << 10,
		},
	}
	return in
}

// Wrap returns a handler that serves every request for a port's host name, and passes other requests to next.
func (in *Ingress) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, isPort := ports.ParseHost(r.Host)
		if !isPort {
			next.ServeHTTP(w, r)
			return
		}
		in.Serve(w, r, address, WriteError)
	})
}

// Serve proxies one request to a port, if the visitor is admitted. It reports any failure with writeError.
func (in *Ingress) Serve(w http.ResponseWriter, r *http.Request, address ports.Address, writeError ErrorWriter) {
	urlToken, query := cutQueryToken(r.URL.RawQuery)
	visitor := ports.Visitor{
		Token:  cmp.Or(urlToken, r.Header.Get(TokenHeader), cookieToken(r)),
		Target: r.Method + " " + r.URL.EscapedPath(),
		Query:  query,
	}
	remoteHost, _, _ := net.SplitHostPort(r.RemoteAddr)
	ctx, _ := audit.BeginCall(r.Context(), audit.ByVisitor, remoteHost, r.Header.Get("Traceparent"))
	ctx, visit, err := in.ports.Admit(ctx, address, visitor)
	if err != nil {
		writeError(w, redactError(err))
		return
	}
	defer visit.End()

	r = r.Clone(context.WithValue(ctx, visitKey{}, visit))
	r.URL.RawQuery = query
	if urlToken != "" {
		// The page's own links and requests will not have the token in their URLs.
		setTokenCookie(w, urlToken, in.ports.BaseURL.Scheme == "https")
		if isNavigation(r) {
			// The redirect takes the token out of the address bar, where the page could read it and the browser's history
			// would keep it. A location that started with two slashes would name another host.
			w.Header().Set("Location", "/"+strings.TrimLeft(r.URL.RequestURI(), "/"))
			w.WriteHeader(http.StatusSeeOther)
			return
		}
	}

	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is full duplex already
	proxy := *in.proxy
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) { writeError(w, redactError(err)) }
	proxy.ServeHTTP(w, r)
}

// visitKey is the context key under which Serve passes the *ports.Visit to the proxy's hooks.
type visitKey struct{}

func visitOf(ctx context.Context) *ports.Visit {
	return ctx.Value(visitKey{}).(*ports.Visit) //nolint:errcheck // Serve has set the value
}

// rewrite turns a visitor's request into the request that the sandbox gets.
func (in *Ingress) rewrite(request *httputil.ProxyRequest) {
	out := request.Out
	visit := visitOf(out.Context())

	out.URL.Scheme = "http"
	if visit.TLS {
		out.URL.Scheme = "https"
	}
	// The transport pools connections by this host, so no connection is ever reused for another port or sandbox.
	out.URL.Host = visit.String()
	// ReverseProxy drops any parameters that it cannot parse, but the query's meaning is up to the sandbox.
	out.URL.RawQuery = request.In.URL.RawQuery
	out.Host = cmp.Or(visit.Host, out.Host)

	request.SetXForwarded()
	out.Header.Set("X-Forwarded-Proto", in.ports.BaseURL.Scheme)
	removeCredentials(out.Header)
}
