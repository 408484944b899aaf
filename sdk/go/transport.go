package paddock

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
)

// fetch sends a request, with retries, and returns the decoded response.
func fetch[T any](ctx context.Context, c *Client, r request) (*T, error) {
	var out T
	if err := c.call(ctx, r, &out); err != nil {
		return nil, err
	}
	return &out, nil
}

// call sends a request, with retries, and decodes the response into out unless out is nil.
func (c *Client) call(ctx context.Context, r request, out any) error {
	if r.header == nil {
		r.header = http.Header{}
	}
	if r.json != nil {
		encoded, err := json.Marshal(r.json)
		if err != nil {
			return fmt.Errorf("encode the request: %w", err)
		}
		r.header.Set("Content-Type", "application/json")
		r.body = bytesBody(encoded)
	}
	if r.method != http.MethodGet && !r.idempotent {
		r.header.Set("Idempotency-Key", cmp.Or(r.idempotencyKey, rand.Text()))
	}
	return c.newRetrier().do(ctx, func() error { return c.callOnce(ctx, r, out) })
}

func (c *Client) callOnce(ctx context.Context, r request, out any) error {
	res, err := c.send(ctx, r)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err != nil {
		return c.connectionError(err)
	}

	if r.status != nil {
		*r.status = res.StatusCode
	}
	if out == nil {
		return nil
	}
	if err := json.Unmarshal(body, out); err != nil {
		return fmt.Errorf("decode the server's response: %w", err)
	}
	return nil
}

// open sends a request, with retries, and returns the body of the response for the caller to read and close.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := c.newRetrier().do(ctx, func() error {
		res, err := c.send(ctx, r) //nolint:bodyclose // the caller closes it
		if err != nil {
			return err
		}
		body = res.Body
		return nil
	})
	return body, err
}

// send makes one attempt at a request. An unsuccessful response is returned as an *Error.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	req, source, err := c.newHTTPRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	res, err := c.http.Do(req)
	if err != nil {
		if readErr := source.readErr(); readErr != nil {
			return nil, readErr
		}
		return nil, c.connectionError(errors.Unwrap(err)) // the outer *url.Error only repeats the URL
	}

	c.answered.Store(true)
	if res.StatusCode >= http.StatusMultipleChoices {
		defer res.Body.Close()
		return nil, readError(res)
	}
	return res, nil
}

// newHTTPRequest prepares one attempt. source is nil unless the body is streamed from the caller's data.
func (c *Client) newHTTPRequest(ctx context.Context, r request) (req *http.Request, source *sourceReader, err error) {
	endpoint, err := c.currentEndpoint()
	if err != nil {
		return nil, nil, err
	}

	var body io.Reader
	var length int64
	if r.body != nil {
		if body, length, err = r.body(); err != nil {
			return nil, nil, err
		}
	}
	// A *bytes.Reader cannot fail, and net/http handles it better unwrapped.
	_, inMemory := body.(*bytes.Reader)
	if length == 0 {
		body = nil
	} else if !inMemory {
		source = &sourceReader{Reader: body}
		body = source
	}

	req, err = http.NewRequestWithContext(ctx, r.method, endpoint.URL+r.path, body)
	if err != nil {
		return nil, nil, fmt.Errorf("prepare the request: %w", err)
	}
	req.URL.RawQuery = r.query.Encode()
	req.ContentLength = length
	maps.Copy(req.Header, r.header)
	req.Header.Set("Authorization", "Bearer "+endpoint.APIKey)
	if traceparent := traceparentOf(ctx); traceparent != "" {
		req.Header.Set("Traceparent", traceparent)
	}
	return req, source, nil
}

// currentEndpoint returns where to send the next attempt. A local server is looked up each time, because it may have
// restarted on another port.
func (c *Client) currentEndpoint() (Endpoint, error) {
	if c.home == "" {
		return c.Endpoint(), nil
	}
	endpoint, err := localEndpoint(c.home)
	if err != nil {
		return Endpoint{}, c.connectionError(errors.New("it has stopped"))
	}
	c.endpoint.Store(&endpoint)
	return endpoint, nil
}

func (c *Client) connectionError(err error) error {
	return &ConnectionError{URL: c.Endpoint().URL, Err: err}
}
