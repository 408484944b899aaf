package telemetry

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// keptRunning bounds the commands that are remembered for one sandbox.
const keptRunning = 64

// spans makes a span of each event that ends some work.
type spans struct {
	tracer trace.Tracer

	mu sync.Mutex
	// running has the spans of each sandbox's commands, oldest first.
	running map[string][]audit.Origin
	// turns has those of its agents' turns, of which the first is the one that is not queued.
	turns map[string][]audit.Origin
}

// place puts traffic that names no trace under the sandbox's latest command, or else its agent's turn, as the likeliest sender.
// A call to a model is the turn's, whatever trace the harness has given it.
func (s *spans) place(e *audit.Event) audit.Origin {
	s.mu.Lock()
	defer s.mu.Unlock()
	origin := e.Origin
	running := s.running[e.Sandbox]
	turns := s.turns[e.Sandbox]
	switch e.Type {
	case audit.TurnStart:
		s.turns[e.Sandbox] = append(turns, origin)
	case audit.TurnEnd:
		s.turns[e.Sandbox] = slices.DeleteFunc(turns, func(turn audit.Origin) bool { return turn.SpanID == origin.SpanID })
		if len(s.turns[e.Sandbox]) == 0 {
			delete(s.turns, e.Sandbox)
		}
	case audit.CommandStart, audit.CodeStart:
		s.running[e.Sandbox] = append(running[max(len(running)-keptRunning, 0):], origin)
	case audit.CommandEnd, audit.CodeEnd:
		if i := slices.Index(running, origin); i >= 0 {
			s.running[e.Sandbox] = slices.Delete(running, i, i+1)
		}
	case audit.SandboxDelete, audit.SandboxFail:
		delete(s.running, e.Sandbox)
	case audit.SandboxStart, audit.FileTransfer:
		origin.ParentID = origin.SpanID
		origin.SpanID = audit.NewID(8) // a part of its call
	default:
		if len(turns) > 0 && (isModelCall(e) || len(running) == 0) {
			running = turns[:1]
		}
		if (origin.TraceID == "" || isModelCall(e) && len(turns) > 0) && e.Actor == audit.BySandbox && len(running) > 0 {
			command := running[len(running)-1]
			origin.TraceID = command.TraceID
			origin.ParentID = command.SpanID
			origin.SpanID = cmp.Or(origin.SpanID, command.SpanID)
		}
	}
	return origin
}

// observe returns the span that the event belongs to.
func (s *spans) observe(e *audit.Event) audit.Origin {
	origin := s.place(e)
	name, kind, attributes := describe(e)
	if name == "" {
		return origin
	}
	origin.TraceID = cmp.Or(origin.TraceID, audit.NewID(16))
	ctx := context.WithValue(context.Background(), givenIDs{}, spanContext(origin.TraceID, origin.SpanID))
	if origin.ParentID != "" {
		ctx = trace.ContextWithRemoteSpanContext(ctx, spanContext(origin.TraceID, origin.ParentID))
	}
	began := e.Time.Add(-time.Duration(e.Details.Number("duration") * float64(time.Second)))
	_, span := s.tracer.Start(ctx, name, trace.WithTimestamp(began), trace.WithSpanKind(kind), trace.WithAttributes(append(attributes, common(e)...)...))
	// A caller's mistake is no error of the server's.
	if status := e.Details.Number("status"); e.Outcome == audit.Failed && (e.Type != audit.APIRequest || status >= 500) {
		span.SetStatus(codes.Error, e.Details.Text("error"))
		span.SetAttributes(attribute.String("error.type", "_OTHER"))
	}
	span.End(trace.WithTimestamp(e.Time))
	return origin
}

func describe(e *audit.Event) (name string, kind trace.SpanKind, attributes []attribute.KeyValue) {
	tool := func(tool string, more ...attribute.KeyValue) (string, trace.SpanKind, []attribute.KeyValue) {
		return "execute_tool " + tool, trace.SpanKindInternal, append(more,
			attribute.String("gen_ai.operation.name", "execute_tool"), attribute.String("gen_ai.tool.name", tool), attribute.String("gen_ai.tool.type", "extension"))
	}
	d := e.Details
	server := []attribute.KeyValue{attribute.String("server.address", d.Text("host")), attribute.Int("server.port", int(d.Number("port")))}
	switch e.Type {
	case audit.APIRequest:
		return strings.TrimSpace(d.Text("method") + " " + d.Text("route")), trace.SpanKindServer, append(httpAttributes(e), attribute.String("client.address", e.Address))
	case audit.SandboxStart:
		return "start sandbox", trace.SpanKindInternal, nil
	case audit.CommandEnd:
		return tool("run_command", attribute.String("gen_ai.tool.call.id", d.Text("command")), attribute.Int("process.exit.code", int(d.Number("exit_code"))))
	case audit.CodeEnd:
		return tool("run_code", attribute.String("gen_ai.tool.call.id", d.Text("cell")))
	case audit.FileTransfer:
		return tool(map[string]string{"in": "write_file", "out": "read_file"}[d.Text("direction")], attribute.String("file.path", e.Target))
	case audit.NetResponse:
		_, url, _ := strings.Cut(e.Target, " ")
		name = d.Text("method")
		if isModelCall(e) {
			name, attributes = describeModelCall(e)
		}
		return name, trace.SpanKindClient, slices.Concat(attributes, server, httpAttributes(e), []attribute.KeyValue{attribute.String("url.full", url)})
	case audit.TurnEnd:
		name, attributes = describeTurn(e)
		return name, trace.SpanKindInternal, attributes
	case audit.TurnTool:
		name, attributes = describeTool(e)
		return name, trace.SpanKindInternal, attributes
	case audit.NetClose:
		return d.Text("protocol"), trace.SpanKindClient, server
	default:
		return "", 0, nil
	}
}

func common(e *audit.Event) (attributes []attribute.KeyValue) {
	for _, pair := range [][2]string{{"team", e.Team}, {"sandbox", e.Sandbox}, {"actor", e.Actor}, {"outcome", e.Outcome}, {"rule", e.Rule}} {
		if pair[1] != "" {
			attributes = append(attributes, attribute.String("paddock."+pair[0], pair[1]))
		}
	}
	return append(attributes, attribute.Int64("paddock.sequence", e.Sequence))
}

func spanContext(traceID, spanID string) trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	config.TraceID, _ = trace.TraceIDFromHex(traceID) // one that is missing leaves the context invalid
	config.SpanID, _ = trace.SpanIDFromHex(spanID)
	return trace.NewSpanContext(config)
}

// givenIDs has a span take the IDs that its audit events already carry.
type givenIDs struct{}

func (givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	given, _ := ctx.Value(givenIDs{}).(trace.SpanContext)
	return given.TraceID(), given.SpanID()
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
