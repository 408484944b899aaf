package paddock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// withdrawHeader asks the server to delete whatever an earlier create with the same idempotency key made.
const withdrawHeader = "Paddock-Withdraw"

// undoTimeout is how long a cancelled call keeps running in order to delete the sandboxes that it created.
const undoTimeout = 20 * time.Second

// ErrNotUndone is wrapped in the error of a cancelled [Client.Create] or [Sandbox.Fork] that could not delete the
// sandboxes that it may have created.
var ErrNotUndone = errors.New("the interrupted call may have left sandboxes behind; check with `paddock ls`")

type withoutUndoKey struct{}

// WithoutUndo returns a context that changes how [Client.Create] handles cancellation: Create stops waiting, but lets
// the sandbox start instead of deleting it. Use it if you will find the sandbox again by its name.
func WithoutUndo(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutUndoKey{}, true)
}

func wantsUndo(ctx context.Context) bool { return ctx.Value(withoutUndoKey{}) == nil }

// withdraw deletes the sandbox of a create that ctx has cancelled, and returns the error for that create.
func (c *Client) withdraw(ctx context.Context, create request) error {
	undoCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	create.header = http.Header{withdrawHeader: {"true"}}
	return cancellationError(ctx, c.call(undoCtx, create, nil))
}

// withUndoGrace returns a context that ends undoTimeout after ctx does.
func withUndoGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	graceCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(undoTimeout, cancel) })
	return graceCtx, func() {
		stop()
		cancel()
	}
}

// deleteAll deletes sandboxes, and stops at the first failure.
func deleteAll(ctx context.Context, boxes []*Sandbox) error {
	for _, box := range boxes {
		if err := box.Delete(ctx); err != nil {
			return err
		}
	}
	return nil
}

// cancellationError returns the error for a call that ctx has cancelled. undoErr is the result of undoing the call.
func cancellationError(ctx context.Context, undoErr error) error {
	var response *Error
	createdNothing := errors.As(undoErr, &response) && response.Status == http.StatusBadRequest
	if undoErr == nil || createdNothing {
		return context.Cause(ctx)
	}
	//nolint:errorlint // undoErr is not wrapped, so that callers see a cancellation rather than its error code
	return fmt.Errorf("%w: %w (%v)", context.Cause(ctx), ErrNotUndone, undoErr)
}
