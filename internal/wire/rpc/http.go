package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// The parts of a cluster call each other in plain HTTP, since most of what they carry is files. Releases
// meet during an upgrade, so a field of their JSON is never renamed.

// Do returns the body of a reply, or the fault that was answered. Any other failure is whom's not answering.
func Do(ctx context.Context, client *http.Client, whom, method, url string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	res, err := client.Do(req)
	if err != nil {
		return nil, NoAnswerError(whom, err)
	} else if res.StatusCode == http.StatusOK {
		return res.Body, nil
	}
	defer res.Body.Close()
	return nil, ReadError(res)
}

// NoAnswerError words a connection's failure.
func NoAnswerError(whom string, err error) error {
	return errdefs.New(errdefs.Unavailable, "%s did not answer: %v", whom, err).WithHint("try again")
}

// PostJSON is Do with a request in JSON.
func PostJSON(ctx context.Context, client *http.Client, whom, url string, in any) (io.ReadCloser, error) {
	content, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return Do(ctx, client, whom, http.MethodPost, url, bytes.NewReader(content))
}

// CallJSON is Post with a reply in JSON too.
func CallJSON[Out any](ctx context.Context, client *http.Client, whom, url string, in any) (out Out, err error) {
	body, err := PostJSON(ctx, client, whom, url, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, MaxMessage))
	if err != nil {
		return out, NoAnswerError(whom, err)
	}
	return out, json.Unmarshal(content, &out)
}

// JSONHandler is the other end of Ask.
func JSONHandler[In, Out any](fn func(context.Context, In) (Out, error)) http.HandlerFunc {
	return StreamHandler(func(w io.Writer, r *http.Request) error {
		var in In
		content, err := io.ReadAll(r.Body) // to its end, so that a caller's going is noticed
		if err == nil {
			err = json.Unmarshal(content, &in)
		}
		if err != nil {
			return err
		}
		out, err := fn(r.Context(), in)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(out)
	})
}

// StreamHandler answers fn's failure as a fault, or once it has begun to write by breaking the connection.
func StreamHandler(fn func(io.Writer, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		out := &noting{Writer: w}
		if err := fn(out, r); err != nil && out.written {
			panic(http.ErrAbortHandler)
		} else if err != nil {
			WriteError(w, err)
		}
	}
}

type noting struct {
	io.Writer

	written bool
}

func (n *noting) Write(p []byte) (int, error) {
	n.written = true
	return n.Writer.Write(p)
}
