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
	// DashboardPath is where the dashboard is, clear of E2B's routes.
	DashboardPath = "/dashboard/"
	// SessionCookie is in the name of each cookie that signs a browser in.
	SessionCookie = "paddock_session_"
)

// Site knows under which names browsers may reach the dashboard.
type Site struct {
	// Public is the origin of a proxy before the server, if there is one.
	Public string
}

// Origins returns those that a page may have which sent a request, the one to advertise first. It
// refuses a name that anyone could have pointed at the server, which is how DNS rebinding works.
func (s Site) Origins(r *http.Request) ([]string, error) {
	var origins []string
	public, _ := url.Parse(s.Public) // the settings have checked it
	host := strings.ToLower(r.Host)
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	if s.Public != "" {
		origins = append(origins, s.Public)
	}
	switch {
	case s.Public != "" && name == public.Hostname():
		return origins, nil
	case r.TLS != nil: // the browser has checked the name against the certificate
		return append(origins, "https://"+strings.TrimSuffix(host, ":443")), nil
	case err == nil || name == "localhost":
		return append(origins, "http://"+strings.TrimSuffix(host, ":80")), nil
	}
	return nil, errdefs.New(errdefs.Forbidden, "the dashboard is not served under the name %.200q", name).
		WithHint("the operator can allow it with --public-url")
}

// Check refuses a request unless a page of the given origin sent it, and that is the server's own.
func (s Site) Check(r *http.Request, origin string) error {
	origins, err := s.Origins(r)
	if err != nil {
		return err
	}
	sender := r.Header.Get("Origin")
	site := r.Header.Get("Sec-Fetch-Site")
	// Only a plain read of a page's own origin comes with no such header.
	if sender == "" && (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.Header.Get("Upgrade") == "" {
		sender = origin
	}
	if sender == origin && slices.Contains(origins, origin) && (site == "" || site == "same-origin") {
		return nil
	}
	return errdefs.New(errdefs.Forbidden, "a session serves only the dashboard's own pages, at %s", origins[0]).
		WithHint("open it there, or use an API key; behind a proxy, the operator must give --public-url")
}
