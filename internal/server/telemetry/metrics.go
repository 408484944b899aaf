package telemetry

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// metrics name no team, sandbox or host, so their number is bounded and any key may read them.
type metrics struct {
	events, traffic, tokens metric.Int64Counter
	durations               map[audit.Type]metric.Float64Histogram
}

func newMetrics(meter metric.Meter, count func(context.Context) (map[string]int64, error)) (*metrics, error) {
	m := &metrics{durations: map[audit.Type]metric.Float64Histogram{}}
	var eventsErr, trafficErr, tokensErr error
	m.tokens, tokensErr = meter.Int64Counter("paddock.model.tokens", metric.WithDescription("Models' tokens, as the gateway counts them"))
	m.events, eventsErr = meter.Int64Counter("paddock.audit.events", metric.WithDescription("Audit events, by type and outcome"))
	m.traffic, trafficErr = meter.Int64Counter("paddock.gateway.io", metric.WithUnit("By"), metric.WithDescription("Bodies and tunnels' data through the gateway"))
	_, err := meter.Int64ObservableGauge("paddock.sandboxes", metric.WithDescription("Sandboxes, by state"),
		metric.WithInt64Callback(func(ctx context.Context, observer metric.Int64Observer) error {
			counts, err := count(ctx)
			for state, n := range counts {
				observer.Observe(n, metric.WithAttributes(attribute.String("state", state)))
			}
			return err
		}))
	for kind, about := range map[audit.Type][2]string{
		audit.APIRequest:     {"http.server.request.duration", "Calls to the API"},
		audit.NetResponse:    {"http.client.request.duration", "Requests through the gateway"},
		audit.SandboxStart:   {"paddock.sandbox.start.duration", "From a create, fork or resume until the sandbox runs"},
		audit.SnapshotCreate: {"paddock.snapshot.duration", "From the instant of a snapshot until it is stored"},
		audit.CommandEnd:     {"paddock.command.duration", "Commands"},
		audit.CodeEnd:        {"paddock.cell.duration", "Cells"},
		audit.TurnEnd:        {"paddock.turn.duration", "Agents' turns"},
	} {
		var histogramErr error
		m.durations[kind], histogramErr = meter.Float64Histogram(about[0], metric.WithUnit("s"), metric.WithDescription(about[1]),
			metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 300))
		err = errors.Join(err, histogramErr)
	}
	return m, errors.Join(err, eventsErr, trafficErr, tokensErr)
}

func (m *metrics) observe(e *audit.Event) {
	ctx := context.Background()
	m.events.Add(ctx, 1, metric.WithAttributes(attribute.String("type", string(e.Type)), attribute.String("outcome", e.Outcome)))
	if histogram := m.durations[e.Type]; histogram != nil {
		histogram.Record(ctx, e.Details.Number("duration"), metric.WithAttributes(httpAttributes(e)...))
	}
	if isModelCall(e) {
		for _, kind := range []string{"input", "output"} {
			m.tokens.Add(ctx, int64(e.Details.Number(kind+"_tokens")), metric.WithAttributes(attribute.String("gen_ai.token.type", kind)))
		}
	}
	if e.Type == audit.NetResponse || e.Type == audit.NetClose {
		for direction, detail := range map[string]string{"transmit": "sent", "receive": "received"} {
			m.traffic.Add(ctx, int64(e.Details.Number(detail)), metric.WithAttributes(attribute.String("network.io.direction", direction)))
		}
	}
}

var knownMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

func httpAttributes(e *audit.Event) (attributes []attribute.KeyValue) {
	if method := e.Details.Text("method"); slices.Contains(knownMethods, method) {
		attributes = append(attributes, attribute.String("http.request.method", method))
	} else if method != "" {
		attributes = append(attributes, attribute.String("http.request.method", "_OTHER"))
	}
	if route := e.Details.Text("route"); route != "" {
		attributes = append(attributes, attribute.String("http.route", route))
	}
	if status := int(e.Details.Number("status")); status != 0 {
		attributes = append(attributes, attribute.Int("http.response.status_code", min(status, 599)))
	}
	return attributes
}
