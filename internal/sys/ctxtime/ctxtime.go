// Package ctxtime has waits that end early when a context does. The server's background loops use it.
package ctxtime

import (
	"context"
	"time"
)

// Sleep waits for a duration, and reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
