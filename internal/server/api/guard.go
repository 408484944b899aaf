package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

const idempotencyHeader = middleware.IdempotencyHeader

func caller(ctx context.Context) *apikey.Key { return middleware.Caller(ctx) }

// guard stands before every route, so that none can forget to authenticate.
func (s *server) guard(mux *http.ServeMux) http.Handler {
	guard := &middleware.Guard{Access: s.Access, Ledger: s.Ledger, Log: s.Log, Refuse: writeProblem, TakesJSON: s.takesJSON}
	return middleware.ForBrowsers(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := mux.Handler(r)
		routes := http.Handler(mux)
		if pattern == "" {
			routes = http.HandlerFunc(noRoute)
		}
		switch {
		case strings.HasPrefix(r.URL.Path, "/v1/") || r.URL.Path == "/mcp":
			if key, err := s.identify(r, pattern); err != nil {
				guard.Reject(w, r, pattern, err)
			} else {
				guard.ServeKey(w, r, key, pattern, routes)
			}
		case strings.Contains(pattern, "/v1/") || strings.HasSuffix(pattern, "/mcp"):
			noRoute(w, r)
		default:
			routes.ServeHTTP(w, r)
		}
	}))
}

func (s *server) takesJSON(pattern string) bool {
	item := s.api.OpenAPI().Paths[strings.TrimPrefix(pattern, "PUT ")]
	return item != nil && item.Put != nil && item.Put.RequestBody != nil && item.Put.RequestBody.Content["application/json"] != nil
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	writeProblem(w, r, errdefs.New(errdefs.NotFound, "there is no route %s %.200q", r.Method, r.URL.Path).WithHint("see /openapi.json"))
}

// serveMetrics stays out of the audit log, which a scraper would fill.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	key, err := s.Access.Authenticate(r.Context(), middleware.Bearer(r))
	if err == nil {
		err = key.Require(apikey.Read)
	}
	if err != nil {
		writeProblem(w, r, err)
		return
	}
	s.Metrics.ServeHTTP(w, r)
}
