package paddock

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestARetryRepeatsTheKeyAndTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := newFake(t,
			disconnect,
			failWith(http.StatusServiceUnavailable, "unavailable"),
			respondWith(http.StatusBadGateway, "<html>a proxy's page</html>"),
			ok(`{"id": "vol1"}`),
		)
		volume, err := client.CreateVolume(t.Context(), VolumeRequest{Name: "data"})
		requireNoError(t, err)
		requireEqual(t, "vol1", volume.ID)

		requireEqual(t, 4, len(server.requests))
		key := server.requests[0].Header.Get("Idempotency-Key")
		for _, req := range server.requests {
			requireEqual(t, key, req.Header.Get("Idempotency-Key"))
			requireEqual(t, `{"name":"data"}`, req.body)
		}

		_, err = client.CreateVolume(t.Context(), VolumeRequest{Name: "data"})
		requireNoError(t, err)
		if next := server.requests[4].Header.Get("Idempotency-Key"); next == key {
			t.Errorf("a second call reused the key %q", key)
		}
	})
}

func TestPermanentErrorsAreNotRetried(t *testing.T) {
	for name, respond := range map[string]responder{
		"not found":             failWith(http.StatusNotFound, "sandbox_not_found"),
		"a 502 from Paddock":    failWith(http.StatusBadGateway, "port_closed"),
		"a 500 from a proxy":    respondWith(http.StatusInternalServerError, "oops"),
		"a malformed response":  ok("not JSON"),
		"a failed verification": func(http.ResponseWriter) error { return &tls.CertificateVerificationError{Err: io.EOF} },
	} {
		client, server := newFake(t, respond, ok(`{}`))
		if _, err := client.Me(t.Context()); err == nil || len(server.requests) != 1 {
			t.Errorf("%s: got error %v after %d requests", name, err, len(server.requests))
		}
	}
}

func TestAnErrorHasItsCodeHintAndRetryAfter(t *testing.T) {
	client, _ := newFake(t, func(w http.ResponseWriter) error {
		w.Header().Set("Retry-After", "7")
		return failWith(http.StatusTooManyRequests, "host_full")(w)
	})
	_, err := client.Me(t.Context())
	var failure *Error
	if !errors.As(err, &failure) {
		t.Fatalf("got %v", err)
	}
	requireEqual(t, "cause; next step", err.Error())
	requireEqual(t, "host_full", ErrorCode(err))
	requireEqual(t, http.StatusTooManyRequests, failure.Status)
	requireEqual(t, 7*time.Second, failure.RetryAfter)
}

func TestAServerThatHasRespondedIsRetriedForLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		requireGivesUpAfter := func(client *Client, timeout time.Duration) {
			t.Helper()
			start := time.Now()
			_, err := client.Me(t.Context())
			requireErrorIs(t, err, io.ErrUnexpectedEOF)
			// The clock is fake, so these bounds are exact.
			if elapsed := time.Since(start); elapsed < timeout || elapsed > timeout+maxRetryDelay {
				t.Errorf("gave up after %v, want %v", elapsed, timeout)
			}
		}

		neverReached, _ := newFake(t, disconnect)
		requireGivesUpAfter(neverReached, firstContactTimeout)

		client, _ := newFake(t, ok(`{}`), disconnect)
		_, err := client.Me(t.Context())
		requireNoError(t, err)
		requireGivesUpAfter(client, time.Minute)
	})
}

func TestDelaysDoubleWithJitter(t *testing.T) {
	backoff := &retrier{delay: minRetryDelay}
	distinct := map[time.Duration]bool{}
	limit := minRetryDelay
	for range 100 {
		delay := backoff.nextDelay()
		if delay < limit/2 || delay > limit {
			t.Fatalf("got %v, want between %v and %v", delay, limit/2, limit)
		}
		distinct[delay] = true
		limit = min(2*limit, maxRetryDelay)
	}
	if len(distinct) < 50 {
		t.Errorf("only %d of 100 delays differ", len(distinct))
	}
}

func TestCancellationStopsTheRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newFake(t, disconnect)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := client.Me(ctx)
		requireErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestAnUploadIsRetriedOnlyIfItsDataCanBeReadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upload := func(data io.Reader) ([]receivedRequest, error) {
			client, server := newFake(t, disconnect, ok(`{}`))
			_, err := client.Sandbox("box").Files.WriteFrom(t.Context(), "file", data, 0)
			return server.requests, err
		}

		requests, err := upload(strings.NewReader("data"))
		requireNoError(t, err)
		requireEqual(t, "data", requests[1].body)

		requests, err = upload(iotest.OneByteReader(strings.NewReader("data")))
		requireErrorIs(t, err, io.ErrUnexpectedEOF)
		requireEqual(t, 1, len(requests))

		errDisk := errors.New("the local disk failed")
		_, err = upload(iotest.ErrReader(errDisk))
		requireEqual(t, errDisk, err)
	})
}

func TestACancelledCreateIsWithdrawnUnderItsKey(t *testing.T) {
	create := func(parent context.Context, withdrawal responder) ([]receivedRequest, error) {
		ctx, cancel := context.WithCancel(parent)
		defer cancel()
		interrupt := func(http.ResponseWriter) error {
			cancel()
			return context.Canceled
		}
		client, server := newFake(t, interrupt, withdrawal)
		_, err := client.Create(ctx, CreateRequest{})
		return server.requests, err
	}

	requests, err := create(t.Context(), respondWith(http.StatusNoContent, ""))
	requireEqual(t, context.Canceled, err)
	requireEqual(t, "true", requests[1].Header.Get(withdrawHeader))
	requireEqual(t, requests[0].Header.Get("Idempotency-Key"), requests[1].Header.Get("Idempotency-Key"))

	_, err = create(t.Context(), failWith(http.StatusForbidden, "forbidden"))
	requireErrorIs(t, err, context.Canceled)
	requireErrorIs(t, err, ErrNotUndone)

	requests, err = create(WithoutUndo(t.Context()), disconnect)
	requireEqual(t, context.Canceled, err)
	requireEqual(t, 1, len(requests))
}

func TestACancelledForkDeletesItsCopies(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelThenRespond := func(w http.ResponseWriter) error {
		cancel()
		return ok(`{"items": [{"id": "a"}, {"id": "b"}]}`)(w)
	}
	client, server := newFake(t, cancelThenRespond, respondWith(http.StatusNoContent, ""))

	_, err := client.Sandbox("box").Fork(ctx, ForkRequest{Count: 2})
	requireEqual(t, context.Canceled, err)
	for i, id := range []string{"a", "b"} {
		req := server.requests[1+i]
		requireEqual(t, "DELETE /v1/sandboxes/"+id, req.Method+" "+req.URL.Path)
	}
}
