package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/log"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// logs emits a log record for every event. The record's body is the event as JSON.
type logs struct{ logger log.Logger }

// observe emits an event's record, linked to the span that origin names.
func (l *logs) observe(e *audit.Event, origin audit.Origin) {
	encoded, _ := e.Leaf() // cannot fail, because the database has just encoded the same event

	var record log.Record
	record.SetEventName("paddock." + string(e.Type))
	record.SetTimestamp(e.Time)
	record.SetBody(attribute.StringValue(string(encoded)))
	record.SetSeverity(severityOf(e))
	record.AddAttributes(commonAttributes(e)...)

	ctx := trace.ContextWithSpanContext(context.Background(), spanContext(origin.TraceID, origin.SpanID))
	l.logger.Emit(ctx, record)
}

func severityOf(e *audit.Event) log.Severity {
	if e.Outcome == audit.Denied || e.Type == audit.Gap || e.Type == audit.SandboxFail {
		return log.SeverityWarn
	}
	return log.SeverityInfo
}
