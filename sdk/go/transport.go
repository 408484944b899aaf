package paddock

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

// firstContact is how long a server that has never answered is tried for. It is
// short because the likely cause is a wrong address.
const firstContact = 2 * time.Second

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	// json is sent as the body if it is not nil.
	json any
	// body returns the body afresh for each try, with its length or -1.
	body func() (io.Reader, int64, error)
	// idempotent says that a repeat is harmless without a key.
	idempotent bool
	// key is the idempotency key, if the caller needs to know it.
	key string
	// status, if set, gets that of a successful reply.
	status *int
}

// errNoRetry is what a body returns when it cannot be read a second time.
var errNoRetry = errors.New("the body cannot be sent again")

// call makes a request, with retries, and decodes the reply into out unless that is nil.
func (c *Client) call(ctx context.Context, r request, out any) error {
	if r.header == nil {
		r.header = http.Header{}
	}
	if r.json != nil {
		encoded, err := json.Marshal(r.json)
		if err != nil {
			return err
		}
		r.header.Set("Content-Type", "application/json")
		r.body = func() (io.Reader, int64, error) { return bytes.NewReader(encoded), int64(len(encoded)), nil }
	}
	if r.method != http.MethodGet && !r.idempotent {
		r.header.Set("Idempotency-Key", cmp.Or(r.key, rand.Text()))
	}
	for retry := c.newRetry(); ; {
		err := c.try(ctx, r, out)
		if errors.Is(err, errNoRetry) {
			return retry.last
		}
		if err = retry.after(ctx, err); !errors.Is(err, errAgain) {
			return err
		}
	}
}

// open makes a request, with retries, and returns the body of the reply.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	for retry := c.newRetry(); ; {
		res, err := c.send(ctx, r)
		if err == nil {
			return res.Body, nil
		}
		if err = retry.after(ctx, err); !errors.Is(err, errAgain) {
			return nil, err
		}
	}
}

func (c *Client) try(ctx context.Context, r request, out any) error {
	res, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return c.broken(err)
	}
	if r.status != nil {
		*r.status = res.StatusCode
	}
	if out == nil {
		return nil
	}
	return json.Unmarshal(body, out)
}

// send makes one try, and returns only a successful response.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	endpoint, err := c.locate()
	if err != nil {
		return nil, err
	}
	var body io.Reader
	var length int64
	if r.body != nil {
		if body, length, err = r.body(); err != nil {
			return nil, err
		}
	}
	var source *sourceReader
	if _, inMemory := body.(*bytes.Reader); length == 0 {
		body = nil
	} else if !inMemory {
		source = &sourceReader{Reader: body}
		body = source
	}
	req, err := http.NewRequestWithContext(ctx, r.method, endpoint.URL+r.path, body)
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery, req.ContentLength = r.query.Encode(), length
	for name, values := range r.header {
		req.Header[name] = values
	}
	if traceparent := traceparentOf(ctx); traceparent != "" {
		req.Header.Set("Traceparent", traceparent)
	}
	req.Header.Set("Authorization", "Bearer "+endpoint.APIKey)
	res, err := c.http.Do(req)
	if err != nil {
		if cause := source.failure(); cause != nil {
			return nil, cause
		}
		return nil, c.broken(errors.Unwrap(err))
	}
	c.answered.Store(true)
	if res.StatusCode >= http.StatusMultipleChoices {
		defer res.Body.Close()
		return nil, readError(res)
	}
	return res, nil
}

// locate asks the home each time, since a restarted server may have another port.
func (c *Client) locate() (Endpoint, error) {
	if c.home == "" {
		return c.Endpoint(), nil
	}
	endpoint, err := localEndpoint(c.home)
	if err != nil {
		return endpoint, c.broken(errors.New("it has stopped"))
	}
	c.endpoint.Store(&endpoint)
	return endpoint, nil
}

func (c *Client) broken(err error) error { return &ConnectionError{URL: c.Endpoint().URL, Err: err} }

// errAgain is a retry's verdict that the call should be made again.
var errAgain = errors.New("again")

type retry struct {
	client *Client
	since  time.Time
	pause  time.Duration
	last   error
}

func (c *Client) newRetry() *retry { return &retry{client: c} }

// reset gives a stream that has made progress its full patience back.
func (r *retry) reset() { r.since = time.Time{} }

// after judges the outcome of a try. It pauses and returns errAgain, or returns the final result.
func (r *retry) after(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.last = err
	if r.since.IsZero() {
		r.since = time.Now()
		r.pause = 20 * time.Millisecond
	}
	patience := r.client.retryFor
	if !r.client.answered.Load() {
		patience = min(patience, firstContact)
	}
	if !transient(err) || time.Since(r.since) >= patience {
		return err
	}
	select {
	case <-time.After(r.pause):
		r.pause = min(2*r.pause, time.Second)
		return errAgain
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func transient(err error) bool {
	var refusal *Error
	var connection *ConnectionError
	var certificate *tls.CertificateVerificationError
	if errors.As(err, &refusal) {
		fromProxy := refusal.Code == "" && refusal.Status >= http.StatusBadGateway && refusal.Status <= http.StatusGatewayTimeout
		return fromProxy || refusal.Code == "unavailable"
	}
	return errors.As(err, &connection) && !errors.As(err, &certificate)
}

// sourceReader tells a failure of the caller's own data from one of the network.
type sourceReader struct {
	io.Reader
	err atomic.Pointer[error]
}

func (s *sourceReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err.Store(&err)
	}
	return n, err
}

func (s *sourceReader) failure() error {
	if s == nil || s.err.Load() == nil {
		return nil
	}
	return *s.err.Load()
}

func fetch[T any](ctx context.Context, c *Client, r request) (*T, error) {
	var out T
	if err := c.call(ctx, r, &out); err != nil {
		return nil, err
	}
	return &out, nil
}

// segment escapes a user's text for one step of a path.
func segment(s string) string {
	switch s {
	case "":
		return "/%20" // names nothing, where an empty step would name the list
	case ".":
		return "/%2E"
	case "..":
		return "/%2E%2E"
	}
	return "/" + url.PathEscape(s)
}
