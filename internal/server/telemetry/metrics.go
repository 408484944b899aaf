package telemetry

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// durationMetrics has a histogram for each type of event whose duration is measured.
var durationMetrics = map[audit.Type]struct{ name, description string }{
	audit.APIRequest:     {"http.server.request.duration", "Duration of requests to the API"},
	audit.NetResponse:    {"http.client.request.duration", "Duration of requests through the gateway"},
	audit.SandboxStart:   {"paddock.sandbox.start.duration", "Time from a create, fork or resume until the sandbox runs"},
	audit.SnapshotCreate: {"paddock.snapshot.duration", "Time from taking a snapshot until it is stored"},
	audit.CommandEnd:     {"paddock.command.duration", "Duration of commands"},
	audit.CodeEnd:        {"paddock.cell.duration", "Duration of code cells"},
	audit.TurnEnd:        {"paddock.turn.duration", "Duration of coding agents' turns"},
}

// durationBuckets are the upper bounds of the histograms' buckets, in seconds.
var durationBuckets = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 300}

// metrics holds the instruments. No attribute may name a team, a sandbox or a host. That keeps the number of series
// bounded, and lets any API key read them.
type metrics struct {
	events    metric.Int64Counter
	traffic   metric.Int64Counter
	tokens    metric.Int64Counter
	durations map[audit.Type]metric.Float64Histogram
}

func newMetrics(meter metric.Meter, countSandboxes SandboxCounter) (*metrics, error) {
	m := &metrics{durations: map[audit.Type]metric.Float64Histogram{}}
	var err error
	m.tokens, err = meter.Int64Counter("paddock.model.tokens",
		metric.WithDescription("Tokens used by calls to models, as counted by the gateway"))
	if err != nil {
		return nil, fmt.Errorf("create the counter of tokens: %w", err)
	}
	m.events, err = meter.Int64Counter("paddock.audit.events",
		metric.WithDescription("Audit events, by type and outcome"))
	if err != nil {
		return nil, fmt.Errorf("create the counter of events: %w", err)
	}
	m.traffic, err = meter.Int64Counter("paddock.gateway.io",
		metric.WithUnit("By"),
		metric.WithDescription("Bytes of HTTP bodies and of tunnels through the gateway"))
	if err != nil {
		return nil, fmt.Errorf("create the counter of traffic: %w", err)
	}

	_, err = meter.Int64ObservableGauge("paddock.sandboxes",
		metric.WithDescription("Sandboxes, by state"),
		metric.WithInt64Callback(countSandboxes.report))
	if err != nil {
		return nil, fmt.Errorf("create the gauge of sandboxes: %w", err)
	}

	for eventType, histogram := range durationMetrics {
		m.durations[eventType], err = meter.Float64Histogram(histogram.name,
			metric.WithUnit("s"),
			metric.WithDescription(histogram.description),
			metric.WithExplicitBucketBoundaries(durationBuckets...))
		if err != nil {
			return nil, fmt.Errorf("create the histogram %s: %w", histogram.name, err)
		}
	}
	return m, nil
}

// report gives the current counts to the gauge of sandboxes.
func (count SandboxCounter) report(ctx context.Context, gauge metric.Int64Observer) error {
	counts, err := count(ctx)
	for state, n := range counts {
		gauge.Observe(n, withAttribute("state", state))
	}
	return err
}

func (m *metrics) observe(e *audit.Event) {
	ctx := context.Background()
	details := e.Details
	m.events.Add(ctx, 1,
		metric.WithAttributes(attribute.String("type", string(e.Type)), attribute.String("outcome", e.Outcome)))

	if histogram := m.durations[e.Type]; histogram != nil {
		histogram.Record(ctx, details.Number("duration"), metric.WithAttributes(httpAttributes(e)...))
	}
	if isModelCall(e) {
		m.tokens.Add(ctx, int64(details.Number("input_tokens")), withAttribute("gen_ai.token.type", "input"))
		m.tokens.Add(ctx, int64(details.Number("output_tokens")), withAttribute("gen_ai.token.type", "output"))
	}
	if e.Type == audit.NetResponse || e.Type == audit.NetClose {
		m.traffic.Add(ctx, int64(details.Number("sent")), withAttribute("network.io.direction", "transmit"))
		m.traffic.Add(ctx, int64(details.Number("received")), withAttribute("network.io.direction", "receive"))
	}
}

func withAttribute(key, value string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String(key, value))
}
