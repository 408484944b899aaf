package middleware

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

func TestOriginsRejectsANameThatAnyoneCouldRegister(t *testing.T) {
	t.Parallel()
	const proxy = "https://proxy.test"
	site := Site{PublicOrigin: proxy}
	for url, want := range map[string][]string{
		"http://proxy.test":      {proxy},
		"http://LOCALHOST:8700":  {proxy, "http://localhost:8700"},
		"http://127.0.0.1:80":    {proxy, "http://127.0.0.1"},
		"https://named.test:443": {proxy, "https://named.test"},
		"http://named.test":      nil,
	} {
		origins, err := site.Origins(httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
		assert.Equal(t, want, origins, url)
		assert.Equal(t, want == nil, errdefs.Is(err, errdefs.Forbidden), url)
	}
}

func TestCheckOriginAllowsOnlyTheDashboardsOwnPages(t *testing.T) {
	t.Parallel()
	const own = "http://localhost"
	for name, c := range map[string]struct {
		method  string
		header  http.Header
		allowed bool
	}{
		"a plain read":           {http.MethodGet, http.Header{}, true},
		"a same-origin write":    {http.MethodPost, http.Header{"Origin": {own}}, true},
		"a write with no origin": {http.MethodPost, http.Header{}, false},
		"an anonymous upgrade":   {http.MethodGet, http.Header{"Upgrade": {"websocket"}}, false},
		"another port":           {http.MethodGet, http.Header{"Origin": {own + ":1"}}, false},
		"a subdomain":            {http.MethodGet, http.Header{"Sec-Fetch-Site": {"same-site"}}, false},
	} {
		req := httptest.NewRequestWithContext(t.Context(), c.method, own, nil)
		req.Header = c.header
		assert.Equal(t, c.allowed, Site{}.CheckOrigin(req, own) == nil, name)
	}
}
