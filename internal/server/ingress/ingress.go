// Package ingress serves the URLs of sandboxes' ports. Each is a host name of its
// own, so a sandbox's pages share no origin with the API or with each other.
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
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

const (
	// TokenHeader carries a visitor's token.
	TokenHeader = "Paddock-Token"
	tokenCookie = "paddock_token"
)

var statuses = map[errdefs.Code]int{
	errdefs.Unauthenticated: http.StatusUnauthorized, errdefs.NotFound: http.StatusNotFound, errdefs.SandboxNotFound: http.StatusNotFound,
	errdefs.Unavailable: http.StatusServiceUnavailable, errdefs.LimitReached: http.StatusTooManyRequests,
	errdefs.HostFull: http.StatusServiceUnavailable,
}

type visitKey struct{}

// ErrorWriter answers a visit that has failed.
type ErrorWriter func(http.ResponseWriter, *errdefs.Error)

// Ingress carries visits to their ports.
type Ingress struct {
	ports *ports.Service
	proxy *httputil.ReverseProxy
}

// New returns an ingress to the ports of a service.
func New(service *ports.Service) *Ingress {
	in := &Ingress{ports: service}
	in.proxy = &httputil.ReverseProxy{
		Rewrite: in.rewrite, ModifyResponse: confineCookies, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{
			DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return visitOf(ctx).Dial(ctx) },
			TLSClientConfig:    &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // the sandbox is the peer, whatever it shows
			DisableCompression: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: 4 * time.Second, MaxResponseHeaderBytes: 256 << 10,
		},
	}
	return in
}

// Wrap returns a handler that takes every request for a port's host, and leaves the rest to api.
func (in *Ingress) Wrap(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if address, ok := ports.ParseHost(r.Host); ok {
			in.Serve(w, r, address, WriteError)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

func visitOf(ctx context.Context) *ports.Visit { return ctx.Value(visitKey{}).(*ports.Visit) } //nolint:errcheck // Serve has set it

// vet returns as much of a failure as a visitor may know.
func vet(err error) *errdefs.Error {
	f := errdefs.From(err)
	if f.Code == errdefs.Internal {
		f = errdefs.New(errdefs.Internal, "the server in the sandbox gave no valid reply")
	} else if errdefs.Is(f, errdefs.StorageUnavailable, errdefs.StorageFull, errdefs.SnapshotDamaged, errdefs.KeyUnavailable) {
		f = errdefs.New(errdefs.Unavailable, "the sandbox cannot be woken") // why is none of a visitor's business
	}
	return f
}

// WriteError is the usual Refusal.
func WriteError(w http.ResponseWriter, f *errdefs.Error) {
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, "paddock: "+f.Error(), cmp.Or(statuses[f.Code], http.StatusBadGateway))
}

// Serve carries one visit.
func (in *Ingress) Serve(w http.ResponseWriter, r *http.Request, address ports.Address, refuse ErrorWriter) {
	fromURL, query := cutToken(r.URL.RawQuery)
	remote, _, _ := net.SplitHostPort(r.RemoteAddr)
	ctx, _ := audit.BeginCall(r.Context(), audit.ByVisitor, remote, r.Header.Get("Traceparent"))
	ctx, visit, err := in.ports.Admit(ctx, address, ports.Visitor{
		Token: cmp.Or(fromURL, r.Header.Get(TokenHeader), cookieToken(r)), Target: r.Method + " " + r.URL.EscapedPath(), Query: query,
	})
	if err != nil {
		refuse(w, vet(err))
		return
	}
	defer visit.End()
	r = r.Clone(context.WithValue(ctx, visitKey{}, visit))
	r.URL.RawQuery = query
	if fromURL != "" {
		// The page's own links and requests have no token.
		http.SetCookie(w, &http.Cookie{ //nolint:gosec // on loopback there is no TLS
			Name: tokenCookie, Value: fromURL, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: in.ports.BaseURL.Scheme == "https",
		})
		// Out of the address bar, where the page could read it and the history would keep it.
		if r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document" {
			w.Header().Set("Location", "/"+strings.TrimLeft(r.URL.RequestURI(), "/"))
			w.WriteHeader(http.StatusSeeOther)
			return
		}
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	proxy := *in.proxy
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, vet(err)) }
	proxy.ServeHTTP(w, r)
}

// cutToken takes the token out of a query, and leaves the rest as it was.
func cutToken(query string) (token, rest string) {
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		value, ok := strings.CutPrefix(pair, ports.TokenParameter+"=")
		if ok {
			token = value
		}
		return ok
	})
	return token, strings.Join(pairs, "&")
}

// cookieToken is empty for a request from another origin, such as another
// sandbox's page: a browser takes those for the same site, and sends the cookie.
func cookieToken(r *http.Request) string {
	cookie, err := r.Cookie(tokenCookie)
	if err != nil {
		return ""
	}
	origin, err := url.Parse(r.Header.Get("Origin"))
	foreign := err != nil || origin.String() != "" && !strings.EqualFold(origin.Host, r.Host) || strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site")
	if foreign && (r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document") {
		return ""
	}
	return cookie.Value
}

// isOurs says that a cookie is a visitor's token or a dashboard's session, which no sandbox may see or set.
func isOurs(cookie string) bool {
	name, _, _ := strings.Cut(cookie, "=")
	return strings.TrimSpace(name) == tokenCookie || strings.Contains(name, middleware.SessionCookie)
}

func (in *Ingress) rewrite(p *httputil.ProxyRequest) {
	out := p.Out
	visit := visitOf(p.Out.Context())
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = "http", visit.String(), p.In.URL.RawQuery
	out.Host = cmp.Or(visit.Host, out.Host)
	if visit.TLS {
		out.URL.Scheme = "https"
	}
	p.SetXForwarded()
	out.Header.Set("X-Forwarded-Proto", in.ports.BaseURL.Scheme)
	out.Header.Del(TokenHeader)
	// A client that is set up for the API may send its key along out of habit.
	if _, key, _ := strings.Cut(out.Header.Get("Authorization"), " "); isKey(key) {
		out.Header.Del("Authorization")
	}
	if isKey(out.Header.Get("X-Api-Key")) {
		out.Header.Del("X-Api-Key")
	}
	cookies := slices.DeleteFunc(strings.Split(strings.Join(out.Header.Values("Cookie"), "; "), ";"), isOurs)
	out.Header.Del("Cookie")
	if strings.Join(cookies, "") != "" {
		out.Header.Set("Cookie", strings.TrimSpace(strings.Join(cookies, ";")))
	}
}

// confineCookies keeps a sandbox's replies from setting cookies for its neighbours.
func confineCookies(res *http.Response) error {
	cookies := slices.DeleteFunc(res.Header["Set-Cookie"], isOurs)
	for i, cookie := range cookies {
		parts := strings.Split(cookie, ";")
		cookies[i] = strings.Join(append(parts[:1], slices.DeleteFunc(parts[1:], func(attribute string) bool {
			return strings.HasPrefix(strings.ToLower(strings.TrimSpace(attribute)), "domain")
		})...), ";")
	}
	res.Header["Set-Cookie"] = cookies
	return nil
}

func isKey(text string) bool {
	_, ok := apikey.Hash(strings.TrimSpace(text))
	return ok
}
