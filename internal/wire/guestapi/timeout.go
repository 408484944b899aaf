package guestapi

import (
	"context"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// CallTimeout bounds a call to a guest that has no reason to take long.
const CallTimeout = 2 * time.Minute

// Within cancels call after limit, so that a guest which does not answer cannot block its caller for ever.
func Within[T any](ctx context.Context, limit time.Duration, call func(context.Context) (T, error)) (T, error) {
	// A deadline would be sent to the guest for the guest to enforce, and the guest is not trusted.
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(limit, cancel)

	answer, err := call(limited)
	timedOut := !timer.Stop()
	if timedOut && err != nil {
		return answer, errdefs.New(errdefs.Timeout, "the sandbox did not answer within %v", limit).
			WithHint("see whether it is overloaded with `paddock show`")
	}
	return answer, err
}
