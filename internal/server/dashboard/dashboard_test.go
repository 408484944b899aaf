package dashboard

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/server/middleware"
)

var builtApp = fstest.MapFS{
	"index.html":   {Data: []byte("app NONCE")},
	"frame.html":   {Data: []byte("frame NONCE")},
	"assets/a.svg": {Data: []byte("<svg/>")},
}

func get(t *testing.T, files fstest.MapFS, name string) *httptest.ResponseRecorder {
	t.Helper()
	reply := httptest.NewRecorder()
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, middleware.DashboardPath+name, nil)
	serve(reply, req, files, name)
	return reply
}

func TestEachPageHasItsPolicyAndANewNonce(t *testing.T) {
	cases := []struct{ name, page, directive string }{
		{"", "app", "trusted-types 'none'"},
		{"index.html", "app", "trusted-types 'none'"},
		{"sandboxes/x/files", "app", "trusted-types 'none'"},
		{"frame.html", "frame", "sandbox allow-scripts;"},
	}
	nonces := map[string]bool{}
	for _, c := range cases {
		reply := get(t, builtApp, c.name)
		policy := reply.Header().Get("Content-Security-Policy")
		nonce := regexp.MustCompile(`'nonce-(\w{20,})'`).FindStringSubmatch(policy)[1]
		require.Equal(t, c.page+" "+nonce, reply.Body.String())
		require.Contains(t, policy, c.directive)
		nonces[nonce] = true
	}
	require.Len(t, nonces, len(cases))
}

func TestAssetsAreInertAndCached(t *testing.T) {
	header := get(t, builtApp, "assets/a.svg").Header()
	require.Equal(t, "default-src 'none'; sandbox", header.Get("Content-Security-Policy"))
	require.Contains(t, header.Get("Cache-Control"), "immutable")
	require.Equal(t, http.StatusNotFound, get(t, builtApp, "assets/gone.js").Code)
}

func TestABuildWithoutTheAppSaysSo(t *testing.T) {
	reply := get(t, fstest.MapFS{}, "")
	require.Equal(t, http.StatusNotFound, reply.Code)
	require.Contains(t, reply.Body.String(), "install Node")
}

func TestRouting(t *testing.T) {
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	handler := Wrap(middleware.Site{}, next)

	for _, c := range []struct {
		method, url string
		status      int
		body        string
	}{
		{http.MethodGet, "http://localhost/", http.StatusFound, middleware.DashboardPath},
		{http.MethodGet, "http://localhost/dashboard", http.StatusFound, middleware.DashboardPath},
		{http.MethodGet, "http://localhost/v1/sandboxes", http.StatusTeapot, ""},
		{http.MethodPost, "http://localhost/dashboard/", http.StatusTeapot, ""},
		{http.MethodGet, "http://rebound.test/dashboard/", http.StatusForbidden, "--public-url"},
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), c.method, c.url, nil))
		require.Equal(t, c.status, reply.Code, "%s %s", c.method, c.url)
		require.Contains(t, reply.Body.String(), c.body)
	}
}
