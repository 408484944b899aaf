package audit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"sync/atomic"
)

// The sizes, in bytes, of the IDs in a W3C trace context.
const (
	traceIDSize = 16
	spanIDSize  = 8
)

// Origin says who caused an event, and where it belongs in a distributed trace.
type Origin struct {
	// Actor is the ID of an API key, or one of BySandbox, ByServer and ByVisitor.
	Actor   string `json:"actor"`
	Address string `json:"address,omitempty"`
	// TraceID and SpanID identify the work that the event belongs to. ParentID is the span that caused that work.
	TraceID  string `json:"trace_id,omitempty"`
	SpanID   string `json:"span_id,omitempty"`
	ParentID string `json:"parent_id,omitempty"`
}

// JoinTrace makes the origin a child of the span in a W3C traceparent header. If the header is invalid, it changes
// nothing and reports false.
func (o *Origin) JoinTrace(traceparent string) bool {
	parts := strings.Split(strings.TrimSpace(traceparent), "-")
	if len(parts) < 4 {
		return false
	}
	if version := parts[0]; len(version) != 2 || version == "ff" {
		return false
	}
	traceID, spanID := parts[1], parts[2]
	if !isValidID(traceID, traceIDSize) || !isValidID(spanID, spanIDSize) {
		return false
	}
	o.TraceID = traceID
	o.ParentID = spanID
	return true
}

// isValidID reports whether id is size bytes in lower-case hex, and not all zeros.
func isValidID(id string, size int) bool {
	return len(id) == 2*size && strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != ""
}

// Traceparent returns the W3C traceparent header that makes other work a child of the origin's span.
func (o *Origin) Traceparent() string { return "00-" + o.TraceID + "-" + o.SpanID + "-01" }

// NewID returns size random bytes in hex. A trace ID has 16 bytes, and a span ID has 8.
func NewID(size int) string {
	id := make([]byte, size)
	_, _ = rand.Read(id) // Read never fails.
	return hex.EncodeToString(id)
}

// Call is an incoming request. It travels in the context, so that every event it causes is attributed to its origin.
type Call struct {
	Origin

	sandbox atomic.Pointer[string]
}

type callKey struct{}

// BeginCall returns a context that carries a new Call. The call joins the trace in traceparent if that is valid, and
// otherwise starts a new trace.
func BeginCall(ctx context.Context, actor, address, traceparent string) (context.Context, *Call) {
	call := &Call{Origin: Origin{Actor: actor, Address: address, SpanID: NewID(spanIDSize)}}
	if !call.JoinTrace(traceparent) {
		call.TraceID = NewID(traceIDSize)
	}
	return context.WithValue(ctx, callKey{}, call), call
}

// InheritCall copies the Call in from into ctx. It is for background work that outlives the request that started it.
func InheritCall(ctx, from context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, from.Value(callKey{}))
}

// ChildOrigin returns the origin for long-running work that the call in ctx starts: the same actor, in a child span.
func ChildOrigin(ctx context.Context) Origin {
	origin := originOf(ctx)
	origin.ParentID = origin.SpanID
	origin.SpanID = NewID(spanIDSize)
	if origin.TraceID == "" {
		origin.TraceID = NewID(traceIDSize)
	}
	return origin
}

// WithOrigin returns a context whose events are attributed to origin. It is for resuming work whose origin was stored.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, callKey{}, &Call{Origin: origin})
}

// originOf returns the origin of the call in ctx. Work that no call has caused is the server's.
func originOf(ctx context.Context) Origin {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		return call.Origin
	}
	return Origin{Actor: ByServer}
}

// SetSandbox records which sandbox the call in ctx is about. That is known only once the handler has resolved a name.
func SetSandbox(ctx context.Context, id string) {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		call.sandbox.Store(&id)
	}
}

// Sandbox returns the ID that SetSandbox recorded, or "".
func (c *Call) Sandbox() string {
	if id := c.sandbox.Load(); id != nil {
		return *id
	}
	return ""
}
