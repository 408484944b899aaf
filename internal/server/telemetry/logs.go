package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// logs makes a record of each event, whose body is the event as JSON.
type logs struct{ logger log.Logger }

func (l *logs) observe(e *audit.Event, origin audit.Origin) {
	leaf, _ := e.Leaf() // the store has just done the same
	var record log.Record
	record.SetEventName("paddock." + string(e.Type))
	record.SetTimestamp(e.Time)
	record.SetBody(attribute.StringValue(string(leaf)))
	record.SetSeverity(log.SeverityInfo)
	if e.Outcome == audit.Denied || e.Type == audit.Gap || e.Type == audit.SandboxFail {
		record.SetSeverity(log.SeverityWarn)
	}
	record.AddAttributes(common(e)...)
	l.logger.Emit(trace.ContextWithSpanContext(context.Background(), spanContext(origin.TraceID, origin.SpanID)), record)
}
