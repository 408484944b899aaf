package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"strings"
	"sync/atomic"
	"time"
)

// Origin is who caused an event, and in which trace.
type Origin struct {
	// Actor is the ID of an API key, or one of the By constants.
	Actor   string `json:"actor"`
	Address string `json:"address,omitempty"`
	// TraceID and SpanID are those of the work that the event belongs to, and ParentID that of its cause.
	TraceID  string `json:"trace_id,omitempty"`
	SpanID   string `json:"span_id,omitempty"`
	ParentID string `json:"parent_id,omitempty"`
}

// JoinTrace makes the origin the child of a W3C traceparent, and reports whether that was valid.
func (o *Origin) JoinTrace(traceparent string) bool {
	parts := strings.Split(strings.TrimSpace(traceparent), "-")
	valid := func(id string, size int) bool {
		return len(id) == size && strings.Trim(id, "0123456789abcdef") == "" && strings.Trim(id, "0") != ""
	}
	if len(parts) < 4 || len(parts[0]) != 2 || parts[0] == "ff" || !valid(parts[1], 32) || !valid(parts[2], 16) {
		return false
	}
	o.TraceID = parts[1]
	o.ParentID = parts[2]
	return true
}

// Traceparent names the origin's span to its children.
func (o *Origin) Traceparent() string { return "00-" + o.TraceID + "-" + o.SpanID + "-01" }

// NewID returns a random trace ID (16 bytes) or span ID (8).
func NewID(size int) string {
	id := make([]byte, size)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

// Call is one call to an edge, to which all that it causes is put down.
type Call struct {
	Origin

	sandbox atomic.Pointer[string]
}

type callKey struct{}

// BeginCall starts a call, in the trace of traceparent or else in a new one.
func BeginCall(ctx context.Context, actor, address, traceparent string) (context.Context, *Call) {
	call := &Call{Origin: Origin{Actor: actor, Address: address, SpanID: NewID(8)}}
	if !call.JoinTrace(traceparent) {
		call.TraceID = NewID(16)
	}
	return context.WithValue(ctx, callKey{}, call), call
}

// InheritCall gives ctx the call of another context, for work that outlives that call.
func InheritCall(ctx, from context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, from.Value(callKey{}))
}

// ChildOrigin returns a span of its own for work that the call in ctx begins.
func ChildOrigin(ctx context.Context) Origin {
	origin := New(ctx, "", "", "", nil).Origin
	origin.ParentID = origin.SpanID
	origin.SpanID = NewID(8)
	origin.TraceID = cmp.Or(origin.TraceID, NewID(16))
	return origin
}

// WithOrigin puts all that is done under a context down to an origin that has been stored.
func WithOrigin(ctx context.Context, origin Origin) context.Context {
	return context.WithValue(ctx, callKey{}, &Call{Origin: origin})
}

// SetSandbox notes which sandbox a call turned out to be about.
func SetSandbox(ctx context.Context, sandbox string) {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		call.sandbox.Store(&sandbox)
	}
}

// Sandbox is what About noted, or "".
func (c *Call) Sandbox() string {
	if id := c.sandbox.Load(); id != nil {
		return *id
	}
	return ""
}

// New returns an event of this instant, caused by the call in ctx or else by the server.
func New(ctx context.Context, team string, kind Type, target string, details Details) *Event {
	e := &Event{Time: time.Now(), Team: team, Type: kind, Origin: Origin{Actor: ByServer}, Target: Truncate(target), Details: details}
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		e.Origin = call.Origin
	}
	return e
}

// WithSandbox says which sandbox the event is about, and returns it.
func (e *Event) WithSandbox(sandbox string) *Event {
	e.Sandbox = sandbox
	return e
}
