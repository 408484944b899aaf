package paddock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// withdrawHeader, on a repeat of a create under the same idempotency key, deletes whatever that create made.
const withdrawHeader = "Paddock-Withdraw"

// undoTimeout bounds how long a cancelled call goes on in order to delete what it made.
const undoTimeout = 20 * time.Second

// ErrNotUndone accompanies the error of a cancelled Create or Fork whose sandboxes may still exist.
var ErrNotUndone = errors.New("the interrupted call may have left sandboxes behind; look with `paddock ls`")

type keepKey struct{}

// WithoutUndo returns a context whose end makes Create stop waiting, and leave the sandbox to start. It is for a
// caller that will find the sandbox again by its name.
func WithoutUndo(ctx context.Context) context.Context { return context.WithValue(ctx, keepKey{}, true) }

// withdraw deletes the sandbox of a create that ctx has cut short, and returns the error for that create.
func (c *Client) withdraw(ctx context.Context, create request) error {
	undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	create.header = http.Header{withdrawHeader: {"true"}}
	return undone(ctx, c.call(undo, create, nil))
}

// outlasting returns a context that ends undoTimeout after ctx does.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(undoTimeout, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

// undone returns the error for a call that ctx has cut short. failure is that of the attempt to undo the call.
func undone(ctx context.Context, failure error) error {
	var refusal *Error
	if failure == nil || errors.As(failure, &refusal) && refusal.Status == http.StatusBadRequest {
		return context.Cause(ctx) // a malformed call made nothing
	}
	return fmt.Errorf("%w: %w (%v)", context.Cause(ctx), ErrNotUndone, failure) //nolint:errorlint // the cause decides
}
