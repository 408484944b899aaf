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

func get(t *testing.T, files fstest.MapFS, name string) *httptest.ResponseRecorder {
	t.Helper()
	w := httptest.NewRecorder()
	serve(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, middleware.DashboardPath+name, nil), files, name)
	return w
}

func TestEachFileHasItsPolicy(t *testing.T) {
	files := fstest.MapFS{"index.html": {Data: []byte("app NONCE")}, "frame.html": {Data: []byte("frame NONCE")}, "assets/a.svg": {Data: []byte("<svg/>")}}
	nonces := map[string]bool{}
	for name, want := range map[string]string{"": "app", "index.html": "app", "sandboxes/x/files": "app", "frame.html": "frame"} {
		reply := get(t, files, name)
		policy := reply.Header().Get("Content-Security-Policy")
		nonce := regexp.MustCompile(`'nonce-(\w{20,})'`).FindStringSubmatch(policy)[1]
		require.Equal(t, want+" "+nonce, reply.Body.String())
		require.Contains(t, policy, map[string]string{"app": "trusted-types 'none'", "frame": "sandbox allow-scripts;"}[want])
		nonces[nonce] = true
	}
	require.Len(t, nonces, 4)
	require.Equal(t, "default-src 'none'; sandbox", get(t, files, "assets/a.svg").Header().Get("Content-Security-Policy"))
	require.Equal(t, http.StatusNotFound, get(t, files, "assets/gone.js").Code)
}

func TestABuildWithoutTheAppSaysSo(t *testing.T) {
	reply := get(t, fstest.MapFS{}, "")
	require.Equal(t, http.StatusNotFound, reply.Code)
	require.Contains(t, reply.Body.String(), "install Node")
}

func TestAStrangeNameIsRefused(t *testing.T) {
	w := httptest.NewRecorder()
	Wrap(middleware.Site{}, http.NotFoundHandler()).ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://rebound.test/dashboard/", nil))
	require.Equal(t, http.StatusForbidden, w.Code)
	require.Contains(t, w.Body.String(), "--public-url")
}
