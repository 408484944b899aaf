package api

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
)

const (
	idempotencyHeader = "Idempotency-Key"
	// maxJSON bounds a JSON request, and bodyTimeout the time that it may take to arrive.
	maxJSON     = 16 << 20
	bodyTimeout = 2 * time.Minute
)

type callerKey struct{}

func caller(ctx context.Context) *keys.Key {
	return ctx.Value(callerKey{}).(*keys.Key) //nolint:errcheck // guard has set it
}

// guard stands before every route, so that none can forget to authenticate.
func (s *server) guard(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Bytes from a sandbox must never run as a page of this origin.
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
		w.Header().Set("Cache-Control", "no-store")
		_, pattern := mux.Handler(r)
		switch {
		case strings.HasPrefix(r.URL.Path, "/v1/"):
			s.authenticate(w, r, mux, pattern)
		case pattern == "" || strings.Contains(pattern, "/v1/"):
			writeProblem(w, r, errNoRoute(r))
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func errNoRoute(r *http.Request) error {
	return fault.New(fault.NotFound, "there is no route %s %.200q", r.Method, r.URL.Path).Next("see /openapi.json")
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (s *server) authenticate(w http.ResponseWriter, r *http.Request, routes http.Handler, pattern string) {
	key, err := s.Access.Authenticate(r.Context(), bearer(r))
	if err != nil {
		writeProblem(w, r, err)
		return
	}
	s.record(w, r, key, pattern, func(w *statusRecorder, r *http.Request) {
		if err := s.admit(w, r, key, routes, pattern); err != nil {
			writeProblem(w, r, err)
		}
	})
}

// serveMetrics stays out of the audit log, which a scraper would fill.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	key, err := s.Access.Authenticate(r.Context(), bearer(r))
	if err == nil {
		err = key.Require(keys.Read)
	}
	if err != nil {
		writeProblem(w, r, err)
		return
	}
	s.Metrics.ServeHTTP(w, r)
}

func (s *server) admit(w *statusRecorder, r *http.Request, key *keys.Key, routes http.Handler, pattern string) error {
	if pattern == "" {
		return errNoRoute(r)
	}
	if _, err := url.ParseQuery(r.URL.RawQuery); err != nil {
		return fault.New(fault.Invalid, "the query is malformed: %v", err).Next("percent-encode its values")
	}
	ctx, cancel := s.Access.WhileValid(context.WithValue(r.Context(), callerKey{}, key), bearer(r))
	defer cancel()

	// A PUT's body is bytes, and is streamed. Every other is JSON.
	fingerprint := sha256.New()
	fmt.Fprintln(fingerprint, r.Method, r.URL.RequestURI(), r.ContentLength)
	if r.Method != http.MethodPut && r.ContentLength != 0 {
		body, err := readJSON(w, r)
		if err != nil {
			return err
		}
		fingerprint.Write(body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		r.Header.Set("Content-Type", "application/json") // whatever `curl -d` says
	}
	idempotencyKey := r.Header.Get(idempotencyHeader)
	if idempotencyKey == "" || r.Method == http.MethodGet || r.Method == http.MethodHead {
		routes.ServeHTTP(w, r.WithContext(ctx))
		return nil
	}
	return s.Ledger.Do(ctx, key.Team, idempotencyKey, fingerprint.Sum(nil), func(ctx context.Context) bool {
		routes.ServeHTTP(w, r.WithContext(ctx))
		return w.status < http.StatusMultipleChoices
	})
}

func readJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := readBody(w, r, maxJSON)
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err == nil && !utf8.Valid(body) {
		return nil, fault.New(fault.Invalid, "the body is not UTF-8").Next("save it as UTF-8, and send bytes as a file or in a base64 field")
	}
	return body, err
}

func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := fault.New(fault.TooLarge, "the body is over the limit of %s", sandbox.Bytes(limit)).Next("send large data as a file")
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	defer control.SetReadDeadline(time.Time{}) //nolint:errcheck // as above
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, fault.New(fault.Invalid, "the body did not arrive whole: %v", err).Next("send it again")
	}
	return body, nil
}
