package middleware

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// serveAudited serves a request and then records it in its team's audit log, even if the handler panics. The events
// for whatever the request changed therefore come before the event for the request itself.
func (g *Guard) serveAudited(w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, fn handlerFunc) {
	ctx, call := beginCall(r, key.ID)
	r = r.WithContext(ctx)
	recorder := &statusRecorder{ResponseWriter: w}
	started := time.Now()

	outcome := audit.Failed
	defer func() {
		event := requestEvent(ctx, r, pattern, cmp.Or(recorder.status, http.StatusOK)).WithSandbox(call.Sandbox())
		event.Team = key.Team
		event.Outcome = outcome
		event.Details["duration"] = audit.Seconds(time.Since(started))
		g.Log.RecordOrQueue(context.WithoutCancel(ctx), event)
	}()

	if err := g.serveAsCaller(recorder, r, key, fn); err != nil {
		g.WriteError(recorder, r, err)
	}
	if recorder.status < http.StatusBadRequest {
		outcome = audit.OK
	} else if recorder.status == http.StatusForbidden {
		outcome = audit.Denied
	}
}

// Reject responds to a request that could not be authenticated. If the reason is that the database is unavailable, the
// request is recorded once the database is back and the credential has proved valid.
func (g *Guard) Reject(w http.ResponseWriter, r *http.Request, pattern string, reason error) {
	recorder := &statusRecorder{ResponseWriter: w}
	g.WriteError(recorder, r, reason)
	if unchecked, ok := errors.AsType[*audit.UncheckedError](reason); ok {
		ctx, _ := beginCall(r, "")
		event := requestEvent(ctx, r, pattern, recorder.status)
		event.Outcome = audit.Failed
		g.Log.QueueUnverified(unchecked.Credential, event)
	}
}

func beginCall(r *http.Request, actor string) (context.Context, *audit.Call) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return audit.BeginCall(r.Context(), actor, address, r.Header.Get("Traceparent"))
}

// requestEvent returns the audit event for a request. The caller sets its team and outcome.
func requestEvent(ctx context.Context, r *http.Request, pattern string, status int) *audit.Event {
	route := pattern[strings.Index(pattern, " ")+1:] // drop the method, if the pattern has one
	details := audit.Details{"method": audit.Truncate(r.Method), "route": route, "status": status}
	event := audit.New(ctx, "", audit.APIRequest, r.Method+" "+r.URL.EscapedPath(), details)
	event.Content = audit.Content{}.Add("query", []byte(r.URL.RawQuery))
	return event
}

// statusRecorder remembers the status of a response. The status stays 0 if the handler never calls WriteHeader.
type statusRecorder struct {
	http.ResponseWriter

	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// Flush implements http.Flusher, for libraries that do not use http.ResponseController.
func (r *statusRecorder) Flush() { _ = r.FlushError() }

// FlushError is preferred to Flush by http.ResponseController, so that its users still see the error.
func (r *statusRecorder) FlushError() error {
	return http.NewResponseController(r.ResponseWriter).Flush()
}
