package paddock

import (
	"context"
	"os"
	"regexp"
)

type traceKey struct{}

// WithTraceparent joins the calls made under ctx to a W3C trace. Without it, they join that of the variable TRACEPARENT.
func WithTraceparent(ctx context.Context, traceparent string) context.Context {
	return context.WithValue(ctx, traceKey{}, traceparent)
}

var traceparentForm = regexp.MustCompile(`^[0-9a-f-]{55}$`)

// traceparentOf ignores one that is malformed, as the standard says to.
func traceparentOf(ctx context.Context) string {
	traceparent, ok := ctx.Value(traceKey{}).(string)
	if !ok {
		traceparent = os.Getenv("TRACEPARENT")
	}
	return traceparentForm.FindString(traceparent)
}
