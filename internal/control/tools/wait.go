package tools

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// defaultTimeoutSeconds is a little under the minute after which many clients abandon a call, so that the model is told
// why its command was stopped.
const defaultTimeoutSeconds = 50

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

// awaitResult waits for a command or cell that was started with a timeout. If the caller disconnects first, and has
// asked for that to stop the work, it calls stop.
func awaitResult[T any](
	ctx context.Context, c *call, timeout time.Duration,
	wait func(context.Context) (T, error), stop func(context.Context) error,
) (T, error) {
	// The guest enforces the timeout, but is not trusted to.
	result, err := guestapi.Within(ctx, timeout+guestapi.CallTimeout, wait)
	if err == nil {
		c.collectRefusals(ctx)
		return result, nil
	}

	if ctx.Err() != nil && c.stopOnDisconnect && !c.Stopping() {
		// The stop must not use the call's idempotency key, or it would be skipped as something already done.
		stopCtx, _ := audit.BeginCall(context.Background(), c.caller.ID, "", "")
		_ = stop(stopCtx) // if this fails, the timeout still stops the work
	}
	return result, err
}

// waitUpTo waits for a command or cell to end. It is not an error if the time runs out first.
func waitUpTo[T any](ctx context.Context, limit time.Duration, wait func(context.Context) (T, error)) error {
	if limit == 0 {
		return nil
	}
	_, err := guestapi.Within(ctx, limit, wait)
	if errdefs.Is(err, errdefs.Timeout) {
		return nil
	}
	return err
}
