package telemetry

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	instrumentationScope = "github.com/paddock-run/paddock"
	// queueSize is enough for a burst from a busy sandbox. Telemetry beyond it is dropped, which does not affect the
	// audit log.
	queueSize = 16 << 10
)

// exports reports whether a signal, which is "traces", "logs" or "metrics", is to be sent to a receiver.
func (c Config) exports(signal string) bool {
	upper := strings.ToUpper(signal)
	if os.Getenv("OTEL_"+upper+"_EXPORTER") == "none" || os.Getenv("OTEL_SDK_DISABLED") == "true" {
		return false
	}
	return c.Endpoint != "" ||
		os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" ||
		os.Getenv("OTEL_EXPORTER_OTLP_"+upper+"_ENDPOINT") != ""
}

// endpointOptions returns the options that point a signal's exporter at the configured endpoint. Without an endpoint it
// returns none, and the exporter reads the environment.
func endpointOptions[Option any](config Config, signal string, withEndpointURL func(string) Option) []Option {
	if config.Endpoint == "" {
		return nil
	}
	return []Option{withEndpointURL(strings.TrimRight(config.Endpoint, "/") + "/v1/" + signal)}
}

func (t *Telemetry) openTraces(ctx context.Context, config Config, server *resource.Resource) error {
	if !config.exports("traces") {
		return nil
	}
	exporter, err := otlptracehttp.New(ctx, endpointOptions(config, "traces", otlptracehttp.WithEndpointURL)...)
	if err != nil {
		return fmt.Errorf("create the exporter of traces: %w", err)
	}

	provider := sdktrace.NewTracerProvider(
		sdktrace.WithResource(server),
		sdktrace.WithIDGenerator(presetIDs{}),
		sdktrace.WithBatcher(exporter, sdktrace.WithMaxQueueSize(queueSize)),
	)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	t.spans = &spans{tracer: provider.Tracer(instrumentationScope), parents: newParentTracker()}
	return nil
}

func (t *Telemetry) openLogs(ctx context.Context, config Config, server *resource.Resource) error {
	if !config.exports("logs") {
		return nil
	}
	exporter, err := otlploghttp.New(ctx, endpointOptions(config, "logs", otlploghttp.WithEndpointURL)...)
	if err != nil {
		return fmt.Errorf("create the exporter of logs: %w", err)
	}

	processor := sdklog.NewBatchProcessor(exporter, sdklog.WithMaxQueueSize(queueSize))
	provider := sdklog.NewLoggerProvider(sdklog.WithResource(server), sdklog.WithProcessor(processor))
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	t.logs = &logs{logger: provider.Logger(instrumentationScope)}
	return nil
}

func (t *Telemetry) openMetrics(
	ctx context.Context, config Config, server *resource.Resource, countSandboxes SandboxCounter,
) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	scrapeReader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return fmt.Errorf("create the Prometheus exporter: %w", err)
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(server), sdkmetric.WithReader(scrapeReader)}

	if config.exports("metrics") {
		exporter, err := otlpmetrichttp.New(ctx, endpointOptions(config, "metrics", otlpmetrichttp.WithEndpointURL)...)
		if err != nil {
			return fmt.Errorf("create the exporter of metrics: %w", err)
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}

	provider := sdkmetric.NewMeterProvider(options...)
	t.shutdowns = append(t.shutdowns, provider.Shutdown)
	t.metrics, err = newMetrics(provider.Meter(instrumentationScope), countSandboxes)
	return err
}
