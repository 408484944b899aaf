package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// The parts of a cluster call each other over plain HTTP instead of Connect, because most of what they send is files.
// Two releases run side by side during an upgrade, so a JSON field in these calls must never be renamed.

// Do sends a request, and returns the body of a successful response for the caller to close. If the handler failed, it
// returns the handler's error. peer describes the other side in error messages, as in "the sandbox's pod".
func Do(ctx context.Context, client *http.Client, peer, method, url string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, fmt.Errorf("build a request to %s: %w", peer, err)
	}
	res, err := client.Do(req)
	if err != nil {
		return nil, NoAnswerError(peer, err)
	}
	if res.StatusCode != http.StatusOK {
		defer res.Body.Close()
		return nil, ReadError(res)
	}
	return res.Body, nil
}

// NoAnswerError returns the Unavailable error for a connection to peer that has failed.
func NoAnswerError(peer string, err error) error {
	return errdefs.New(errdefs.Unavailable, "%s did not answer: %v", peer, err).WithHint("try again")
}

// PostJSON is like Do, but posts the request as JSON.
func PostJSON(ctx context.Context, client *http.Client, peer, url string, request any) (io.ReadCloser, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return nil, fmt.Errorf("encode a request to %s: %w", peer, err)
	}
	return Do(ctx, client, peer, http.MethodPost, url, bytes.NewReader(encoded))
}

// CallJSON posts a request as JSON, and decodes the JSON response. The other side serves it with JSONHandler.
func CallJSON[Response any](ctx context.Context, client *http.Client, peer, url string, request any) (Response, error) {
	var response Response
	body, err := PostJSON(ctx, client, peer, url, request)
	if err != nil {
		return response, err
	}
	defer body.Close()

	encoded, err := io.ReadAll(io.LimitReader(body, MaxMessage))
	if err != nil {
		return response, NoAnswerError(peer, err)
	}
	if err := json.Unmarshal(encoded, &response); err != nil {
		return response, fmt.Errorf("decode the response from %s: %w", peer, err)
	}
	return response, nil
}

// JSONHandler adapts a function to serve the requests that CallJSON sends.
func JSONHandler[Request, Response any](handle func(context.Context, Request) (Response, error)) http.HandlerFunc {
	return StreamHandler(func(w io.Writer, r *http.Request) error {
		// net/http cancels the context on a disconnect only after the body has been read to its end.
		encoded, err := io.ReadAll(r.Body)
		if err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			return fmt.Errorf("decode the request: %w", err)
		}

		response, err := handle(r.Context(), request)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(w).Encode(response); err != nil {
			return fmt.Errorf("write the response: %w", err)
		}
		return nil
	})
}

// StreamHandler adapts a function that writes a response body. If the function fails before it has written anything,
// the client receives its error. If it fails later, the connection is broken, so that the client cannot mistake a
// partial body for a complete one.
func StreamHandler(handle func(io.Writer, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := &trackingWriter{Writer: w}
		err := handle(body, r)
		if err == nil {
			return
		}
		if body.written {
			panic(http.ErrAbortHandler)
		}
		WriteError(w, err)
	}
}

// trackingWriter records whether Write has been called.
type trackingWriter struct {
	io.Writer

	written bool
}

func (t *trackingWriter) Write(p []byte) (int, error) {
	t.written = true
	return t.Writer.Write(p)
}
