package ingress_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/server/ingress"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

// fixture is an ingress in front of a sandbox, whose port 8080 is exposed with a token.
type fixture struct {
	*controltest.Plane

	t         *testing.T
	handler   http.Handler
	sandboxID string
	origin    string
	token     string
}

func newFixture(t *testing.T, guestServer http.HandlerFunc) *fixture {
	t.Helper()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	plane.Guest(box.ID).Serve(8080, guestServer)
	port, err := plane.Ports.Expose(t.Context(), plane.Target(box.ID), 8080, nil)
	require.NoError(t, err)

	api := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	return &fixture{
		Plane:     plane,
		t:         t,
		handler:   ingress.New(plane.Ports).Wrap(api),
		sandboxID: box.ID,
		origin:    "http://8080-" + box.ID + ".localhost",
		token:     port.Token,
	}
}

type headers map[string]string

func (f *fixture) do(method, url string, header headers) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(f.t.Context(), method, url, nil)
	for name, value := range header {
		req.Header.Set(name, value)
	}
	reply := httptest.NewRecorder()
	f.handler.ServeHTTP(reply, req)
	return reply
}

func answerOK(http.ResponseWriter, *http.Request) {}

func TestStatuses(t *testing.T) {
	t.Parallel()
	f := newFixture(t, answerOK)
	silent, err := f.Ports.Expose(t.Context(), f.Target(f.sandboxID), 9090, nil)
	require.NoError(t, err)

	for url, want := range map[string]int{
		"http://localhost/":                       http.StatusTeapot,
		f.origin + "/?paddock_token=" + f.token:   http.StatusOK,
		f.origin + "/?paddock_token=wrong":        http.StatusUnauthorized,
		"http://81-" + f.sandboxID + ".localhost": http.StatusNotFound,
		silent.URL: http.StatusBadGateway,
	} {
		require.Equal(t, want, f.do(http.MethodGet, url, nil).Code, url)
	}
}

func TestABrowserTradesTheTokenForACookie(t *testing.T) {
	t.Parallel()
	f := newFixture(t, answerOK)
	url := f.origin + "//other.test/?a=1&paddock_token=" + f.token
	reply := f.do(http.MethodGet, url, headers{"Sec-Fetch-Dest": "document"})

	require.Equal(t, http.StatusSeeOther, reply.Code)
	require.Equal(t, "/other.test/?a=1", reply.Header().Get("Location"))
	require.Equal(t, "paddock_token="+f.token+"; Path=/; HttpOnly; SameSite=Lax", reply.Header().Get("Set-Cookie"))
}

func TestOtherOriginsCanUseTheCookieOnlyForLinks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, answerOK)
	for _, c := range []struct {
		method string
		header headers
		want   int
	}{
		{http.MethodPost, headers{}, http.StatusOK},
		{http.MethodPost, headers{"Origin": f.origin, "Sec-Fetch-Site": "same-origin"}, http.StatusOK},
		{http.MethodGet, headers{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, http.StatusOK},
		{http.MethodPost, headers{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"}, http.StatusUnauthorized},
		{http.MethodGet, headers{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, http.StatusUnauthorized},
		{http.MethodGet, headers{"Origin": "http://neighbor.localhost"}, http.StatusUnauthorized},
		{http.MethodGet, headers{"Origin": "null"}, http.StatusUnauthorized},
	} {
		c.header["Cookie"] = "paddock_token=" + f.token
		require.Equal(t, c.want, f.do(c.method, f.origin, c.header).Code, "%s %v", c.method, c.header)
	}
}

func TestTheSandboxSeesOnlyItsOwnCredentials(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s|%s", r.URL.RawQuery, r.Header.Get("Cookie"))
		for _, name := range []string{"Authorization", "X-Api-Key", ingress.TokenHeader} {
			fmt.Fprint(w, "|", r.Header.Get(name))
		}
	})

	reply := f.do(http.MethodGet, f.origin+"/?b=%zz;c&paddock_token="+f.token+"&a", headers{
		"Cookie":            "paddock_token=x; theme=dark; " + middleware.SessionCookiePrefix + "1=y",
		"Authorization":     "Bearer " + f.Secret,
		"X-Api-Key":         f.Secret,
		ingress.TokenHeader: f.token,
	})
	require.Equal(t, "b=%zz;c&a|theme=dark|||", reply.Body.String())

	reply = f.do(http.MethodGet, f.origin, headers{
		"Authorization":     "Bearer app",
		"X-Api-Key":         "app",
		ingress.TokenHeader: f.token,
	})
	require.Equal(t, "||Bearer app|app|", reply.Body.String())
}

func TestTheSandboxSetsOnlyItsOwnCookies(t *testing.T) {
	t.Parallel()
	f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"] = []string{
			"paddock_token=x",
			middleware.SessionCookiePrefix + "1=y",
			"theme=dark; Domain=localhost; Path=/",
		}
	})
	reply := f.do(http.MethodGet, f.origin, headers{ingress.TokenHeader: f.token})
	require.Equal(t, []string{"theme=dark; Path=/"}, reply.Header().Values("Set-Cookie"))
}
