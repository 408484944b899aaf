package edge

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/audit"
	"github.com/paddock-run/paddock/internal/keys"
)

// record puts a call in its team's audit log when it is over, however it ends. What it changes has events of its own, which come first.
func (g *Guard) record(w http.ResponseWriter, r *http.Request, key *keys.Key, pattern string, serve func(*statusRecorder, *http.Request) error) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	ctx, call := audit.Begin(r.Context(), key.ID, address, r.Header.Get("Traceparent"))
	recorder, began, outcome := &statusRecorder{ResponseWriter: w}, time.Now(), audit.Failed
	defer func() {
		route := pattern[strings.Index(pattern, " ")+1:]
		e := audit.New(ctx, key.Team, audit.APIRequest, r.Method+" "+r.URL.EscapedPath(), audit.Details{
			"method": audit.Clip(r.Method), "route": route, "status": cmp.Or(recorder.status, http.StatusOK), "duration": audit.Seconds(time.Since(began)),
		}).In(call.Sandbox())
		e.Outcome, e.Content = outcome, audit.Content{}.Add("query", []byte(r.URL.RawQuery))
		g.Log.Note(context.WithoutCancel(ctx), e)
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
