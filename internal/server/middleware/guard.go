// Package middleware is what the HTTP edges share: who is calling, the record of each
// call, safe retries, bounded bodies, and the status of each kind of failure.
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

// IdempotencyHeader makes a mutation safe to repeat.
const IdempotencyHeader = "Idempotency-Key"

// Guard stands before an edge's routes.
type Guard struct {
	Access *auth.Service
	Ledger *idempotency.KeyStore
	Log    *auditlog.Service
	// Refuse writes a failure in the edge's own form.
	Refuse func(http.ResponseWriter, *http.Request, error)
	// TakesJSON, if set, tells by its pattern a PUT whose body is JSON too.
	TakesJSON func(pattern string) bool
}

type callerKey struct{}

// Caller returns the key of a call that a guard has let in.
func Caller(ctx context.Context) *apikey.Key {
	return ctx.Value(callerKey{}).(*apikey.Key) //nolint:errcheck // the guard has set it
}

// Bearer returns the token of a request's Authorization header.
func Bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// Serve passes on a call that has a valid API key. pattern is its route's, for the record.
// A PUT's body is bytes, and is streamed. Every other is JSON.
func (g *Guard) Serve(w http.ResponseWriter, r *http.Request, secret, pattern string, next http.Handler) {
	key, err := g.Access.Authenticate(r.Context(), secret)
	if err != nil {
		g.Reject(w, r, pattern, err)
		return
	}
	g.ServeKey(w, r, key, pattern, next)
}

// ServeKey is Serve for a call whose key the edge has found by itself.
func (g *Guard) ServeKey(w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, next http.Handler) {
	g.record(w, r, key, pattern, func(w *statusRecorder, r *http.Request) error { return g.once(w, r, key, pattern, next) })
}

// ServeAs is ServeKey for a call whose body is left alone.
func (g *Guard) ServeAs(w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, next http.Handler) {
	g.record(w, r, key, pattern, func(w *statusRecorder, r *http.Request) error {
		next.ServeHTTP(w, r)
		return nil
	})
}

func (g *Guard) admit(w *statusRecorder, r *http.Request, key *apikey.Key, serve func(*statusRecorder, *http.Request) error) error {
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return errdefs.New(errdefs.Invalid, "the query is malformed: %v", err).WithHint("percent-encode its values")
	}
	ctx, cancel := g.Access.WhileValid(context.WithValue(r.Context(), callerKey{}, key), key)
	defer cancel()
	return serve(w, r.WithContext(ctx))
}

func (g *Guard) once(w *statusRecorder, r *http.Request, key *apikey.Key, pattern string, next http.Handler) error {
	fingerprint := sha256.New()
	fmt.Fprintln(fingerprint, r.Method, r.URL.RequestURI(), r.ContentLength)
	if (r.Method != http.MethodPut || g.TakesJSON != nil && g.TakesJSON(pattern)) && r.ContentLength != 0 {
		body, err := takeJSON(w, r)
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
	return g.Ledger.Do(r.Context(), key.Team, idempotencyKey, fingerprint.Sum(nil), func(ctx context.Context) bool {
		next.ServeHTTP(w, r.WithContext(ctx))
		return w.status < http.StatusMultipleChoices
	})
}
