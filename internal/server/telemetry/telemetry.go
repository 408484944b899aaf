// Package telemetry turns audit events into OpenTelemetry traces, metrics and logs. It runs in the server.
//
// All three signals come from the audit log's events, so they cannot disagree with that log or with each other. None of
// them includes the content that a team may choose to record, such as command output or file bodies.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// closeTimeout limits how long a receiver that does not answer can delay the server's shutdown.
const closeTimeout = 5 * time.Second

// Config says where telemetry goes. The standard OTEL_ environment variables set everything else.
type Config struct {
	// Endpoint is the base URL of an OTLP/HTTP receiver. If it is empty, the environment variables decide.
	Endpoint string
	// Version is the server's version.
	Version string
}

// A SandboxCounter returns how many sandboxes are in each state.
type SandboxCounter func(context.Context) (map[string]int64, error)

// Telemetry exports the audit events that it is given.
type Telemetry struct {
	// Metrics serves the metrics in Prometheus's format, whether or not they are also exported.
	Metrics http.Handler

	metrics *metrics
	// spans and logs are nil if their signal is not exported.
	spans *spans
	logs  *logs

	shutdowns []func(context.Context) error
}

// Open starts the exporters.
func Open(ctx context.Context, config Config, countSandboxes SandboxCounter) (*Telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("cannot export telemetry", "error", err) }))
	if os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc" {
		slog.Warn("ignoring OTEL_EXPORTER_OTLP_PROTOCOL=grpc: telemetry is sent by OTLP over HTTP, usually to port 4318")
	}

	// The environment comes last, so that it can override the other attributes.
	server, err := resource.New(ctx,
		resource.WithTelemetrySDK(),
		resource.WithHost(),
		resource.WithAttributes(
			attribute.String("service.name", "paddock"),
			attribute.String("service.version", config.Version),
		),
		resource.WithFromEnv(),
	)
	if err != nil {
		return nil, fmt.Errorf("describe the server for telemetry: %w", err)
	}

	t := &Telemetry{}
	if err := t.openTraces(ctx, config, server); err != nil {
		return nil, err
	}
	if err := t.openLogs(ctx, config, server); err != nil {
		return nil, err
	}
	if err := t.openMetrics(ctx, config, server, countSandboxes); err != nil {
		return nil, err
	}
	return t, nil
}

// Observe takes events that have just been recorded. It never waits for a receiver.
func (t *Telemetry) Observe(events []*audit.Event) {
	for _, e := range events {
		t.metrics.observe(e)
		origin := e.Origin
		if t.spans != nil {
			origin = t.spans.observe(e)
		}
		if t.logs != nil {
			t.logs.observe(e, origin)
		}
	}
}

// Recall takes the start event of a turn that began under an earlier server, so that the rest of the turn's work is
// still placed in the turn's trace.
func (t *Telemetry) Recall(start *audit.Event) {
	if t.spans != nil {
		t.spans.parents.locate(start)
	}
}

// Close sends the telemetry that is still queued, and stops the exporters.
func (t *Telemetry) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	var errs []error
	for _, shutdown := range t.shutdowns {
		errs = append(errs, shutdown(ctx))
	}
	return errors.Join(errs...)
}
