// Package middleware holds what Paddock's own API and the E2B-compatible API have in common: authentication, audit
// logging, idempotency keys, body limits, CORS, list cursors and the HTTP status of each error. It runs in the server.
package middleware

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// IdempotencyHeader carries the key that makes a request safe to retry.
const IdempotencyHeader = "Idempotency-Key"

// Guard wraps an API's routes. It authenticates each request, records it in the audit log, and applies its idempotency
// key.
type Guard struct {
	Auth        *auth.Service
	Idempotency *idempotency.KeyStore
	Log         *auditlog.Service
	// WriteError writes an error response in the API's own format.
	WriteError func(http.ResponseWriter, *http.Request, error)
	// TakesJSON reports whether the PUT route with the given pattern has a JSON body. If it is nil, no PUT route does.
	TakesJSON func(pattern string) bool
}

type callerKey struct{}

// Caller returns the API key of a request that has passed a Guard.
func Caller(ctx context.Context) *apikey.Key {
	return ctx.Value(callerKey{}).(*apikey.Key) //nolint:errcheck // the guard has set it
}

// BearerToken returns the token in a request's Authorization header, or "" if there is none.
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// Serve authenticates a request by the secret of an API key, and passes it to next. pattern is the route's pattern, for
// the audit log.
//
// The body of a PUT is streamed to next. Any other body is JSON, and is read and checked first.
func (g *Guard) Serve(w http.ResponseWriter, r *http.Request, secret, pattern string, next http.Handler) {
	key, err := g.Auth.Authenticate(r.Context(), secret)
	if err != nil {
		g.Reject(w, r, pattern, err)
		return
	}
	g.ServeWithKey(w, r, key, pattern, next)
}

// ServeWithKey is like Serve, for a request that the caller has already authenticated.
func (g *Guard) ServeWithKey(
	w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, next http.Handler,
) {
	g.serveAudited(w, r, key, pattern, func(w *statusRecorder, r *http.Request) error {
		return g.serveIdempotently(w, r, key, pattern, next)
	})
}

// ServeRaw is like ServeWithKey, but does not read the body and ignores the idempotency key.
func (g *Guard) ServeRaw(w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, next http.Handler) {
	g.serveAudited(w, r, key, pattern, func(w *statusRecorder, r *http.Request) error {
		next.ServeHTTP(w, r)
		return nil
	})
}

// A handlerFunc serves a request. It returns an error only if it has written no response.
type handlerFunc func(*statusRecorder, *http.Request) error

// serveAsCaller calls serve with a context that carries the API key, and that ends if the key expires or is revoked.
func (g *Guard) serveAsCaller(w *statusRecorder, r *http.Request, key *apikey.Key, serve handlerFunc) error {
	// net/http silently drops malformed parameters, which would change the meaning of the request.
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return errdefs.New(errdefs.Invalid, "the query is malformed: %v", err).WithHint("percent-encode its values")
	}
	ctx, cancel := g.Auth.WhileValid(context.WithValue(r.Context(), callerKey{}, key), key)
	defer cancel()
	return serve(w, r.WithContext(ctx))
}

// serveIdempotently reads the request's JSON body, if it has one, and calls next under the request's idempotency key.
func (g *Guard) serveIdempotently(
	w *statusRecorder, r *http.Request, key *apikey.Key, pattern string, next http.Handler,
) error {
	// The fingerprint detects a key that is reused for a different request. It is stored, so its format must not change.
	fingerprint := sha256.New()
	fmt.Fprintln(fingerprint, r.Method, r.URL.RequestURI(), r.ContentLength)
	if g.hasJSONBody(r, pattern) {
		body, err := bufferJSON(w, r)
		if err != nil {
			return err
		}
		fingerprint.Write(body)
	}

	idempotencyKey := r.Header.Get(IdempotencyHeader)
	if idempotencyKey == "" || r.Method == http.MethodGet || r.Method == http.MethodHead {
		next.ServeHTTP(w, r)
		return nil
	}
	attempt := func(ctx context.Context) (succeeded bool) {
		next.ServeHTTP(w, r.WithContext(ctx))
		return w.status < http.StatusMultipleChoices
	}
	return g.Idempotency.Do(r.Context(), key.Team, idempotencyKey, fingerprint.Sum(nil), attempt)
}

func (g *Guard) hasJSONBody(r *http.Request, pattern string) bool {
	if r.ContentLength == 0 {
		return false
	}
	return r.Method != http.MethodPut || (g.TakesJSON != nil && g.TakesJSON(pattern))
}
