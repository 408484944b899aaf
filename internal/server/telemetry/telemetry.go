// Package telemetry turns audit events into OpenTelemetry traces, metrics and
// logs. Since they have one source, they cannot disagree, and none holds content.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

const (
	scope = "github.com/paddock-run/paddock"
	// queueSize takes a busy sandbox's burst. Past it, telemetry is dropped and the audit log is not.
	queueSize = 16 << 10
)

// Config says where telemetry goes. The standard OTEL_ variables set the rest.
type Config struct {
	// Endpoint is the base URL of an OTLP/HTTP receiver.
	Endpoint string
	Version  string
}

// Telemetry observes events.
type Telemetry struct {
	// Metrics serves them in Prometheus's format.
	Metrics http.Handler

	metrics *metrics
	// spans and logs are nil where nothing receives them.
	spans *spans
	logs  *logs
	stops []func(context.Context) error
}

// target reports whether a signal is exported, and its URL unless the variables give that.
func (c Config) target(signal string) (url string, on bool) {
	upper := strings.ToUpper(signal)
	if os.Getenv("OTEL_"+upper+"_EXPORTER") == "none" || os.Getenv("OTEL_SDK_DISABLED") == "true" {
		return "", false
	}
	if c.Endpoint != "" {
		return strings.TrimRight(c.Endpoint, "/") + "/v1/" + signal, true
	}
	return "", os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+upper+"_ENDPOINT") != ""
}

func at[Option any](url string, with func(string) Option) []Option {
	if url == "" {
		return nil
	}
	return []Option{with(url)}
}

// Open starts the exporters. count returns how many sandboxes are in each state.
func Open(ctx context.Context, config Config, count func(context.Context) (map[string]int64, error)) (*Telemetry, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("cannot export telemetry", "error", err) }))
	if os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc" {
		slog.Warn("telemetry goes by OTLP over HTTP, whatever OTEL_EXPORTER_OTLP_PROTOCOL says; its usual port is 4318")
	}
	self, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithHost(),
		resource.WithAttributes(attribute.String("service.name", "paddock"), attribute.String("service.version", config.Version)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	t := &Telemetry{}
	if url, on := config.target("traces"); on {
		exporter, err := otlptracehttp.New(ctx, at(url, otlptracehttp.WithEndpointURL)...)
		if err != nil {
			return nil, err
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(self), sdktrace.WithIDGenerator(givenIDs{}),
			sdktrace.WithBatcher(exporter, sdktrace.WithMaxQueueSize(queueSize)))
		t.spans = &spans{tracer: provider.Tracer(scope), running: map[string][]audit.Origin{}, turns: map[string][]audit.Origin{}}
		t.stops = append(t.stops, provider.Shutdown)
	}
	if url, on := config.target("logs"); on {
		exporter, err := otlploghttp.New(ctx, at(url, otlploghttp.WithEndpointURL)...)
		if err != nil {
			return nil, err
		}
		provider := sdklog.NewLoggerProvider(sdklog.WithResource(self), sdklog.WithProcessor(sdklog.NewBatchProcessor(exporter, sdklog.WithMaxQueueSize(queueSize))))
		t.logs = &logs{provider.Logger(scope)}
		t.stops = append(t.stops, provider.Shutdown)
	}
	return t, t.openMetrics(ctx, config, self, count)
}

func (t *Telemetry) openMetrics(ctx context.Context, config Config, self *resource.Resource, count func(context.Context) (map[string]int64, error)) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(self), sdkmetric.WithReader(scraped)}
	if url, on := config.target("metrics"); on {
		exporter, err := otlpmetrichttp.New(ctx, at(url, otlpmetrichttp.WithEndpointURL)...)
		if err != nil {
			return err
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.stops = append(t.stops, provider.Shutdown)
	t.metrics, err = newMetrics(provider.Meter(scope), count)
	return err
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

// Recall tells of a turn that began under an earlier server, so that what it goes on to do is in its trace.
func (t *Telemetry) Recall(start *audit.Event) {
	if t.spans != nil {
		t.spans.place(start)
	}
}

// Close sends what is waiting, but does not wait long for a receiver that is away.
func (t *Telemetry) Close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, stop := range t.stops {
		err = errors.Join(err, stop(ctx))
	}
	return err
}
