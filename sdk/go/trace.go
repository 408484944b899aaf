package paddock

import (
	"context"
	"os"
	"regexp"
)

type traceKey struct{}

// WithTraceparent returns a context whose requests join the given W3C trace. Other requests join the trace in the
// TRACEPARENT environment variable, if it is set.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, traceKey{}, traceparent)
}

var traceparentPattern = regexp.MustCompile(`^[0-9a-f-]{55}$`)

// traceparentOf returns the trace that a request joins. As the W3C standard requires, a malformed value is ignored.
func traceparentOf(ctx context.Context) string {
	traceparent, ok := ctx.Value(traceKey{}).(string)
	if !ok {
		traceparent = os.Getenv("TRACEPARENT")
	}
	return traceparentPattern.FindString(traceparent)
}
