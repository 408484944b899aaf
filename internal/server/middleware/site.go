package middleware

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	// DashboardPath is the dashboard's URL path. It is not the root, because the E2B-compatible API has routes there.
	DashboardPath = "/dashboard/"
	// SessionCookiePrefix is part of the name of every dashboard session cookie.
	SessionCookiePrefix = "paddock_session_"
)

// Site decides which origins browsers may use for the dashboard.
type Site struct {
	// PublicOrigin is the origin of the proxy in front of the server, if there is a proxy.
	PublicOrigin string
}

// Origins returns the origins that the dashboard may have for the browser that sent a request, with the preferred
// origin first. To prevent DNS rebinding, it rejects a host name that anyone could have pointed at the server.
func (s Site) Origins(r *http.Request) ([]string, error) {
	host := strings.ToLower(r.Host)
	hostname := (&url.URL{Host: host}).Hostname()

	var origins []string
	if s.PublicOrigin != "" {
		origins = append(origins, s.PublicOrigin)
		public, _ := url.Parse(s.PublicOrigin) // validated with the server's settings
		if hostname == public.Hostname() {
			return origins, nil
		}
	}
	if r.TLS != nil {
		// The browser has checked the host name against the server's certificate.
		return append(origins, "https://"+strings.TrimSuffix(host, ":443")), nil
	}
	if _, err := netip.ParseAddr(hostname); err == nil || hostname == "localhost" {
		return append(origins, "http://"+strings.TrimSuffix(host, ":80")), nil
	}
	return nil, errdefs.New(errdefs.Forbidden, "the dashboard is not served under the name %.200q", hostname).
		WithHint("the operator can allow it with --public-url")
}

// CheckOrigin prevents cross-site requests. It fails unless origin is one of the dashboard's own origins, and the
// request comes from a page of that origin.
func (s Site) CheckOrigin(r *http.Request, origin string) error {
	origins, err := s.Origins(r)
	if err != nil {
		return err
	}

	// Browsers leave out the Origin header on plain same-origin reads.
	sender := r.Header.Get("Origin")
	isPlainRead := (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Header.Get("Upgrade") == ""
	if sender == "" && isPlainRead {
		sender = origin
	}
	fetchSite := r.Header.Get("Sec-Fetch-Site")
	if sender == origin && slices.Contains(origins, origin) && (fetchSite == "" || fetchSite == "same-origin") {
		return nil
	}
	return errdefs.New(errdefs.Forbidden, "a browser session works only on the dashboard's own pages, at %s", origins[0]).
		WithHint("open the dashboard there, or use an API key; behind a proxy, the operator must set --public-url")
}
