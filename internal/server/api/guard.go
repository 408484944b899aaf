package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
)

// caller returns the API key of the current request.
func caller(ctx context.Context) *apikey.Key { return middleware.Caller(ctx) }

// guard wraps all the routes at once, so that no route can forget to authenticate its caller.
func (s *server) guard(mux *http.ServeMux) http.Handler {
	guard := &middleware.Guard{
		Auth:        s.Auth,
		Idempotency: s.Idempotency,
		Log:         s.Log,
		WriteError:  writeProblem,
		TakesJSON:   s.putTakesJSON,
	}
	return middleware.AllowCrossOrigin(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := mux.Handler(r)
		var next http.Handler = mux
		if pattern == "" {
			next = http.HandlerFunc(serveNoRoute)
		}

		if !needsKey(r.URL.Path) {
			// A path such as //v1/keys looks public, but the mux matches it to a protected route once it is cleaned.
			if strings.Contains(pattern, "/v1/") || strings.HasSuffix(pattern, "/mcp") {
				next = http.HandlerFunc(serveNoRoute)
			}
			next.ServeHTTP(w, r)
			return
		}

		key, err := s.authenticate(r, pattern)
		if err != nil {
			guard.Reject(w, r, pattern, err)
			return
		}
		guard.ServeWithKey(w, r, key, pattern, next)
	}))
}

func needsKey(path string) bool { return strings.HasPrefix(path, "/v1/") || path == "/mcp" }

// authenticate returns the API key that a request acts as. The credential is the key's own secret, the token of a
// browser session, or, when signing in, the token of a sign-in link.
func (s *server) authenticate(r *http.Request, pattern string) (*apikey.Key, error) {
	credential := credentialOf(r)
	if pattern == signInPattern {
		if err := s.Site.CheckOrigin(r, r.Header.Get("Origin")); err != nil {
			return nil, err
		}
		if strings.HasPrefix(credential, auth.LinkPrefix) {
			return s.Auth.RedeemSignInLink(r.Context(), credential)
		}
	}
	if strings.HasPrefix(credential, auth.SessionPrefix) {
		return s.authenticateSession(r, credential)
	}
	return s.Auth.Authenticate(r.Context(), credential)
}

// credentialOf returns a request's bearer token. A browser cannot set headers on a WebSocket, so it offers its session
// token as a subprotocol instead.
func credentialOf(r *http.Request) string {
	credential := middleware.BearerToken(r)
	for protocol := range strings.SplitSeq(r.Header.Get("Sec-WebSocket-Protocol"), ",") {
		protocol = strings.TrimSpace(protocol)
		if strings.HasPrefix(protocol, auth.SessionPrefix) {
			credential = protocol
		}
	}
	return credential
}

// putTakesJSON reports whether the PUT route with the given pattern has a JSON body rather than a stream of bytes.
func (s *server) putTakesJSON(pattern string) bool {
	item := s.api.OpenAPI().Paths[strings.TrimPrefix(pattern, "PUT ")]
	if item == nil || item.Put == nil || item.Put.RequestBody == nil {
		return false
	}
	return item.Put.RequestBody.Content[jsonType] != nil
}

func serveNoRoute(w http.ResponseWriter, r *http.Request) {
	err := errdefs.New(errdefs.NotFound, "there is no route %s %.200q", r.Method, r.URL.Path)
	writeProblem(w, r, err.WithHint("see /openapi.json"))
}
