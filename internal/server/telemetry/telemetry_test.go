package telemetry

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// newEvent returns an event of the sandbox "box", in a span and a trace of its own.
func newEvent(eventType audit.Type, details audit.Details) *audit.Event {
	e := audit.New(context.Background(), "team", eventType, "GET https://a.test/", details).WithSandbox("box")
	e.Origin = audit.Origin{Actor: "key", TraceID: audit.NewID(traceIDSize), SpanID: audit.NewID(spanIDSize)}
	return e
}

// newTraffic returns the event for a request from the sandbox "box" that names no trace.
func newTraffic(details audit.Details) *audit.Event {
	e := newEvent(audit.NetResponse, details)
	e.Actor = audit.BySandbox
	e.TraceID = ""
	return e
}

func endOf(start *audit.Event, eventType audit.Type) *audit.Event {
	end := *start
	end.Type = eventType
	return &end
}

func spanOf(t *testing.T, e *audit.Event) sdktrace.ReadOnlySpan {
	t.Helper()
	recorder := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithIDGenerator(presetIDs{}), sdktrace.WithSpanProcessor(recorder))
	(&spans{tracer: provider.Tracer("test"), parents: newParentTracker()}).observe(e)
	require.Len(t, recorder.Ended(), 1)
	return recorder.Ended()[0]
}

func TestSpans(t *testing.T) {
	for _, c := range []struct {
		event           *audit.Event
		name, attribute string
	}{
		{newEvent(audit.APIRequest, audit.Details{"method": "GET", "route": "/v1/me"}), "GET /v1/me", "http.route=/v1/me"},
		{newEvent(audit.SandboxStart, nil), "start sandbox", "paddock.sandbox=box"},
		{newEvent(audit.CommandEnd, audit.Details{"exit_code": 3}), "execute_tool run_command", "process.exit.code=3"},
		{newEvent(audit.CodeEnd, audit.Details{"cell": "c1"}), "execute_tool run_code", "gen_ai.tool.call.id=c1"},
		{newEvent(audit.FileTransfer, audit.Details{"direction": "in"}), "execute_tool write_file", "paddock.team=team"},
		{newEvent(audit.NetClose, audit.Details{"protocol": "tcp", "port": 22}), "tcp", "server.port=22"},
		{newEvent(audit.TurnTool, audit.Details{"kind": "edit"}), "execute_tool edit", "gen_ai.tool.name=edit"},
		{
			newEvent(audit.TurnEnd, audit.Details{"harness": "acp:run --private", "provider": "google"}),
			"invoke_agent acp", "gen_ai.provider.name=gcp.gemini",
		},
		{newTraffic(audit.Details{"method": "BREW"}), "BREW", "http.request.method=_OTHER"},
		{
			newTraffic(audit.Details{"operation": "chat", "model": "m", "cached_tokens": 0}),
			"chat m", "gen_ai.usage.cache_read.input_tokens=0",
		},
	} {
		span := spanOf(t, c.event)
		require.Equal(t, c.name, span.Name())
		var attributes []string
		for _, attribute := range span.Attributes() {
			attributes = append(attributes, fmt.Sprintf("%s=%v", attribute.Key, attribute.Value.AsInterface()))
		}
		require.Contains(t, attributes, c.attribute)
	}
}

func TestASpanHasItsEventsIDsAndTimes(t *testing.T) {
	e := newEvent(audit.CommandEnd, audit.Details{"duration": 1.5})
	e.Time = time.Unix(1000, 0)
	e.ParentID = audit.NewID(spanIDSize)

	span := spanOf(t, e)
	require.Equal(t, e.TraceID, span.SpanContext().TraceID().String())
	require.Equal(t, e.SpanID, span.SpanContext().SpanID().String())
	require.Equal(t, e.ParentID, span.Parent().SpanID().String())
	require.Equal(t, e.Time.Add(-1500*time.Millisecond), span.StartTime())
	require.Equal(t, e.Time, span.EndTime())
}

func TestACallersMistakeIsNotAnError(t *testing.T) {
	for status, want := range map[int]codes.Code{404: codes.Unset, 500: codes.Error} {
		e := newEvent(audit.APIRequest, audit.Details{"method": "GET", "status": status})
		e.Outcome = audit.Failed
		require.Equal(t, want, spanOf(t, e).Status().Code)
	}
}

func TestTrafficGoesUnderItsLikeliestSender(t *testing.T) {
	tracker := newParentTracker()
	parentOf := func(e *audit.Event) string { return tracker.locate(e).ParentID }
	require.Empty(t, parentOf(newTraffic(nil)))

	turn := newEvent(audit.TurnStart, nil)
	queuedTurn := newEvent(audit.TurnStart, nil)
	older := newEvent(audit.CommandStart, nil)
	newer := newEvent(audit.CodeStart, nil)
	for _, e := range []*audit.Event{turn, queuedTurn, older, newer} {
		tracker.locate(e)
	}

	tracedRequest := newTraffic(nil)
	tracedRequest.TraceID = audit.NewID(traceIDSize)
	require.Equal(t, tracedRequest.Origin, tracker.locate(tracedRequest))
	tracedModelCall := newTraffic(audit.Details{"operation": "chat"})
	tracedModelCall.TraceID = tracedRequest.TraceID
	require.Equal(t, turn.TraceID, tracker.locate(tracedModelCall).TraceID)

	for _, end := range []*audit.Event{
		endOf(newer, audit.CodeEnd),
		endOf(older, audit.CommandEnd),
		endOf(turn, audit.TurnEnd),
		endOf(queuedTurn, audit.TurnEnd),
	} {
		require.Equal(t, end.SpanID, parentOf(newTraffic(nil)), "before %s", end.Type)
		tracker.locate(end)
	}
	require.Empty(t, parentOf(newTraffic(nil)))
}

// clearOTelEnvironment keeps the developer's own settings from redirecting or disabling the exporters.
func clearOTelEnvironment(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

func TestAllThreeSignalsAreExportedWithoutContent(t *testing.T) {
	clearOTelEnvironment(t)
	var received sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		received.Store(r.URL.Path, string(body))
	}))
	defer receiver.Close()
	countSandboxes := func(context.Context) (map[string]int64, error) { return map[string]int64{"running": 2}, nil }
	telemetry, err := Open(t.Context(), Config{Endpoint: receiver.URL + "/"}, countSandboxes)
	require.NoError(t, err)

	call := newTraffic(audit.Details{"operation": "chat", "input_tokens": 7, "output_tokens": 5, "sent": 100})
	call.Content = audit.Content{"query": "private-content"}
	telemetry.Observe([]*audit.Event{call})

	scrape := httptest.NewRecorder()
	telemetry.Metrics.ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`paddock_sandboxes{state="running"} 2`,
		`paddock_model_tokens_total{gen_ai_token_type="input"} 7`,
		`paddock_model_tokens_total{gen_ai_token_type="output"} 5`,
		`paddock_gateway_io_bytes_total{network_io_direction="transmit"} 100`,
		`http_client_request_duration_seconds_count 1`,
	} {
		require.Contains(t, scrape.Body.String(), line)
	}

	require.NoError(t, telemetry.Close())
	for path, want := range map[string]string{
		"/v1/traces":  "gen_ai.usage.input_tokens",
		"/v1/logs":    "paddock.net.response",
		"/v1/metrics": "paddock.model.tokens",
	} {
		body, _ := received.Load(path)
		require.Contains(t, body, want, path)
		require.NotContains(t, body, "private-content", path)
	}
}

func TestTheEnvironmentChoosesTheSignals(t *testing.T) {
	clearOTelEnvironment(t)
	require.False(t, Config{}.exports("traces"))

	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://collector.test")
	require.True(t, Config{}.exports("traces"))
	require.False(t, Config{}.exports("logs"))

	configured := Config{Endpoint: "http://collector.test"}
	t.Setenv("OTEL_LOGS_EXPORTER", "none")
	require.False(t, configured.exports("logs"))
	require.True(t, configured.exports("metrics"))

	t.Setenv("OTEL_SDK_DISABLED", "true")
	require.False(t, configured.exports("metrics"))
}
