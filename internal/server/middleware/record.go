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

// record puts a call in its team's audit log when it is over, however it ends. What it changes has events of its own, which come first.
func (g *Guard) record(w http.ResponseWriter, r *http.Request, key *apikey.Key, pattern string, serve func(*statusRecorder, *http.Request) error) {
	ctx, call := beginCall(r, key.ID)
	recorder := &statusRecorder{ResponseWriter: w}
	began := time.Now()
	outcome := audit.Failed
	defer func() {
		e := callEvent(ctx, r, pattern, cmp.Or(recorder.status, http.StatusOK)).WithSandbox(call.Sandbox())
		e.Team = key.Team
		e.Outcome = outcome
		e.Details["duration"] = audit.Seconds(time.Since(began))
		g.Log.RecordOrQueue(context.WithoutCancel(ctx), e)
	}()
	r = r.WithContext(ctx)
	if err := g.admit(recorder, r, key, serve); err != nil {
		g.Refuse(recorder, r, err)
	}
	if recorder.status < http.StatusBadRequest {
		outcome = audit.OK
	} else if recorder.status == http.StatusForbidden {
		outcome = audit.Denied
	}
}

// Reject refuses a call whose caller could not be identified. If the reason is that the database is unavailable, the
// call is recorded once the database is back and the credential has proved valid.
func (g *Guard) Reject(w http.ResponseWriter, r *http.Request, pattern string, reason error) {
	recorder := &statusRecorder{ResponseWriter: w}
	g.Refuse(recorder, r, reason)
	if unchecked, ok := errors.AsType[*audit.UncheckedError](reason); ok {
		ctx, _ := beginCall(r, "")
		e := callEvent(ctx, r, pattern, recorder.status)
		e.Outcome = audit.Failed
		g.Log.QueueUnverified(unchecked.Credential, e)
	}
}

func beginCall(r *http.Request, actor string) (context.Context, *audit.Call) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	return audit.BeginCall(r.Context(), actor, address, r.Header.Get("Traceparent"))
}

// callEvent returns an event that has no team or outcome yet.
func callEvent(ctx context.Context, r *http.Request, pattern string, status int) *audit.Event {
	route := pattern[strings.Index(pattern, " ")+1:]
	details := audit.Details{"method": audit.Truncate(r.Method), "route": route, "status": status}
	e := audit.New(ctx, "", audit.APIRequest, r.Method+" "+r.URL.EscapedPath(), details)
	e.Content = audit.Content{}.Add("query", []byte(r.URL.RawQuery))
	return e
}

type statusRecorder struct {
	http.ResponseWriter

	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// Flush is for libraries that look for it without unwrapping, and FlushError keeps the failure for the rest.
func (r *statusRecorder) Flush() { _ = r.FlushError() }
func (r *statusRecorder) FlushError() error {
	return http.NewResponseController(r.ResponseWriter).Flush()
}
