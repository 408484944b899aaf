package paddock

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"
)

// The backoff is written here, not imported, because this module has no dependencies.
const (
	minRetryDelay = 20 * time.Millisecond
	maxRetryDelay = time.Second

	// firstContactTimeout is how long to retry a server that has never responded. It is short because the likely cause
	// is a wrong address.
	firstContactTimeout = 2 * time.Second
)

// permanentError makes a retrier return the error inside it, even if that error is of a retryable kind.
type permanentError struct{ error }

// retrier repeats an attempt with exponential backoff.
type retrier struct {
	client *Client
	// failingSince is when the current series of failures began. It is zero before the first failure.
	failingSince time.Time
	delay        time.Duration
}

func (c *Client) newRetrier() *retrier { return &retrier{client: c} }

// do calls attempt until it succeeds, fails with an error that is not retryable, or has been failing for too long.
func (r *retrier) do(ctx context.Context, attempt func() error) error {
	var previous error
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		if errors.Is(err, errBodyConsumed) {
			return previous
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var permanent permanentError
		if errors.As(err, &permanent) {
			return permanent.error
		}

		if r.failingSince.IsZero() {
			r.failingSince = time.Now()
			r.delay = minRetryDelay
		}
		if !isRetryable(err) || time.Since(r.failingSince) >= r.timeout() {
			return err
		}
		previous = err

		select {
		case <-time.After(r.nextDelay()):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// reset restarts the timeout and the backoff. A stream calls it whenever it makes progress.
func (r *retrier) reset() { r.failingSince = time.Time{} }

func (r *retrier) timeout() time.Duration {
	if r.client.answered.Load() {
		return r.client.retryFor
	}
	return min(r.client.retryFor, firstContactTimeout)
}

// nextDelay returns between half and all of the current delay, so that the clients of a restarted server do not all
// return at the same moment.
func (r *retrier) nextDelay() time.Duration {
	jittered := r.delay - rand.N(r.delay/2) //nolint:gosec // jitter need not be unpredictable
	r.delay = min(2*r.delay, maxRetryDelay)
	return jittered
}

// isRetryable reports whether an error means that the server is temporarily unreachable or unavailable.
func isRetryable(err error) bool {
	var response *Error
	if errors.As(err, &response) {
		if response.Code != "" {
			return response.Code == "unavailable"
		}
		// An error without a code comes from a proxy.
		return response.Status >= http.StatusBadGateway && response.Status <= http.StatusGatewayTimeout
	}

	var connection *ConnectionError
	var certificate *tls.CertificateVerificationError
	return errors.As(err, &connection) && !errors.As(err, &certificate)
}
