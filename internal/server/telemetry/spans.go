package telemetry

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// The sizes of IDs in bytes, as W3C Trace Context fixes them.
const (
	traceIDSize = 16
	spanIDSize  = 8
)

// spans emits a span for every event that marks the end of some work. The event's duration gives the span's start.
type spans struct {
	tracer  trace.Tracer
	parents *parentTracker
}

// spanDescription is the part of a span that depends on the type of its event. An empty name means no span.
type spanDescription struct {
	name       string
	kind       trace.SpanKind
	attributes attributeList
}

// observe emits an event's span, if it has one. In either case it returns the span that the event belongs to.
func (s *spans) observe(e *audit.Event) audit.Origin {
	origin := s.parents.locate(e)
	description := describe(e)
	if description.name == "" {
		return origin
	}

	origin.TraceID = cmp.Or(origin.TraceID, audit.NewID(traceIDSize))
	ctx := context.WithValue(context.Background(), presetIDs{}, spanContext(origin.TraceID, origin.SpanID))
	if origin.ParentID != "" {
		ctx = trace.ContextWithRemoteSpanContext(ctx, spanContext(origin.TraceID, origin.ParentID))
	}

	duration := time.Duration(e.Details.Number("duration") * float64(time.Second))
	description.attributes.add(commonAttributes(e)...)
	_, span := s.tracer.Start(ctx, description.name,
		trace.WithTimestamp(e.Time.Add(-duration)),
		trace.WithSpanKind(description.kind),
		trace.WithAttributes(description.attributes...),
	)
	if isError(e) {
		span.SetStatus(codes.Error, e.Details.Text("error"))
		span.SetAttributes(attribute.String("error.type", otherValue))
	}
	span.End(trace.WithTimestamp(e.Time))
	return origin
}

// isError reports whether an event's span has failed. A caller's mistake does not count as an error of the server.
func isError(e *audit.Event) bool {
	if e.Outcome != audit.Failed {
		return false
	}
	return e.Type != audit.APIRequest || e.Details.Number("status") >= http.StatusInternalServerError
}

func describe(e *audit.Event) spanDescription {
	details := e.Details
	switch e.Type {
	case audit.APIRequest:
		return spanDescription{
			name:       strings.TrimSpace(details.Text("method") + " " + details.Text("route")),
			kind:       trace.SpanKindServer,
			attributes: append(httpAttributes(e), attribute.String("client.address", e.Address)),
		}
	case audit.SandboxStart:
		return spanDescription{name: "start sandbox", kind: trace.SpanKindInternal}
	case audit.CommandEnd:
		return describePaddockTool("run_command",
			attribute.String("gen_ai.tool.call.id", details.Text("command")),
			attribute.Int("process.exit.code", int(details.Number("exit_code"))))
	case audit.CodeEnd:
		return describePaddockTool("run_code", attribute.String("gen_ai.tool.call.id", details.Text("cell")))
	case audit.FileTransfer:
		tool := "read_file"
		if details.Text("direction") == "in" {
			tool = "write_file"
		}
		return describePaddockTool(tool, attribute.String("file.path", e.Target))
	case audit.NetResponse:
		return describeOutboundRequest(e)
	case audit.NetClose:
		return spanDescription{name: details.Text("protocol"), kind: trace.SpanKindClient, attributes: serverAttributes(e)}
	case audit.TurnEnd:
		return describeTurn(e)
	case audit.TurnTool:
		return describeAgentTool(e)
	default:
		return spanDescription{}
	}
}

// describeOutboundRequest describes an HTTP request from a sandbox. The event's target is "METHOD URL".
func describeOutboundRequest(e *audit.Event) spanDescription {
	span := spanDescription{name: e.Details.Text("method")}
	if isModelCall(e) {
		span = describeModelCall(e)
	}
	span.kind = trace.SpanKindClient

	_, url, _ := strings.Cut(e.Target, " ")
	span.attributes.add(serverAttributes(e)...)
	span.attributes.add(httpAttributes(e)...)
	span.attributes.add(attribute.String("url.full", url))
	return span
}

// spanContext returns the context of a sampled span. If either ID is missing, the context is not valid.
func spanContext(traceID, spanID string) trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	config.TraceID, _ = trace.TraceIDFromHex(traceID)
	config.SpanID, _ = trace.SpanIDFromHex(spanID)
	return trace.NewSpanContext(config)
}

// presetIDs is an ID generator that gives a span the IDs that its audit events already carry. It is also the context
// key under which it finds those IDs.
type presetIDs struct{}

func (presetIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	preset, _ := ctx.Value(presetIDs{}).(trace.SpanContext)
	return preset.TraceID(), preset.SpanID()
}

func (g presetIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, spanID := g.NewIDs(ctx)
	return spanID
}
