package e2b

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/control/ports"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

// routeTable is a mux that remembers its patterns.
type routeTable struct {
	http.ServeMux

	patterns []string
}

func (t *routeTable) Handle(pattern string, handler http.Handler) {
	t.patterns = append(t.patterns, pattern)
	t.ServeMux.Handle(pattern, handler)
}

// match returns the handler of a request, and the pattern that the request matches, if any. An unknown route answers
// 400 instead of 404, because clients take 404 to mean that a sandbox or a file does not exist.
func (t *routeTable) match(r *http.Request, writeErr errorWriter) (handler http.Handler, pattern string) {
	_, pattern = t.Handler(r)
	if pattern != "" {
		return t, pattern
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := errdefs.New(errdefs.Invalid, "Paddock does not support E2B's route %s %.200q", r.Method, r.URL.Path).
			WithHint("see docs/e2b.md")
		writeErr(w, r, err)
	}), ""
}

// handlerFor routes a request by its headers, then its host, then its path. It returns nil if the request is not for
// E2B's API.
func (s *server) handlerFor(r *http.Request) http.Handler {
	if id := r.Header.Get(sandboxHeader); id != "" {
		port, _ := strconv.ParseUint(r.Header.Get(portHeader), 10, 16) // the proxy answers for a port that is invalid
		return s.sandboxHandler(ports.Address{Sandbox: id, Port: uint16(port)})
	}

	if address, ok := ports.ParseHost(r.Host); ok {
		// Paddock's own port URLs have the same form. They are E2B's only if an E2B client has connected to the sandbox.
		if !s.ScopedTokens.HasGrants(r.Context(), address.Sandbox) {
			return nil
		}
		return s.sandboxHandler(address)
	}

	if r.URL.Path == filesPath { // a signed URL, which names no sandbox
		return s.sandboxHandler(ports.Address{Port: envdPort})
	}

	firstSegment, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch firstSegment {
	case "sandboxes", "v2", "v3", "templates", "snapshots", "secrets", "volumes", "teams":
		return middleware.AllowCrossOrigin(http.HandlerFunc(s.serveControl))
	case "volumecontent", "templatecontent":
		handler, _ := s.content.match(r, writeError)
		return middleware.AllowCrossOrigin(handler)
	}
	return nil
}

func (s *server) serveControl(w http.ResponseWriter, r *http.Request) {
	secret := r.Header.Get("X-Api-Key")
	if secret == "" {
		secret = middleware.BearerToken(r)
	}
	handler, pattern := s.control.match(r, writeError)
	s.guard(writeError).Serve(w, r, secret, pattern, handler)
}

// guard returns the middleware that authenticates and audits requests.
func (s *server) guard(writeErr errorWriter) *middleware.Guard {
	return &middleware.Guard{Auth: s.Auth, Idempotency: s.Idempotency, Log: s.Log, WriteError: writeErr}
}
