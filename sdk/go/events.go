package paddock

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// maxEventSize is far larger than any event that the server sends.
const maxEventSize = 64 << 20

// event is a server-sent event. Its data is valid only until the next event is read.
type event struct {
	id   string
	name string
	data []byte
}

// An eventHandler processes one event, and reports whether it is the last event of the stream.
type eventHandler func(event) (last bool, err error)

func (e event) decode(into any) error {
	if err := json.Unmarshal(e.data, into); err != nil {
		return fmt.Errorf("decode the server's %q event: %w", e.name, err)
	}
	return nil
}

// deliver decodes an event's data and passes it to fn.
func deliver[T any](e event, fn func(T) error) error {
	var value T
	if err := e.decode(&value); err != nil {
		return err
	}
	return fn(value)
}

// follow reads a stream of server-sent events until handle reports the last event. If the stream stops before then,
// follow reconnects and resumes after the last event that it has seen.
func (c *Client) follow(ctx context.Context, path string, query url.Values, handle eventHandler) error {
	r := get(path).withQuery(query)
	r.header = http.Header{"Accept": {"text/event-stream"}}
	retrier := c.newRetrier()

	onEvent := func(e event) (bool, error) {
		if e.name == "error" {
			return false, deliver(e, func(failure Error) error { return &failure })
		}
		retrier.reset()
		if e.id != "" {
			r.header.Set("Last-Event-ID", e.id)
		}
		last, err := handle(e)
		if err != nil {
			// Reconnecting would resume after this event, and so hide the error and lose the event.
			return last, permanentError{err}
		}
		return last, nil
	}
	return retrier.do(ctx, func() error {
		res, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		return c.readEvents(res.Body, onEvent)
	})
}

// readEvents parses one response. A response that ends before the last event is a connection error, so that a stream
// which was cut off is never mistaken for a complete stream.
func (c *Client) readEvents(body io.Reader, handle eventHandler) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 32<<10), maxEventSize)
	var pending event
	for lines.Scan() {
		// A blank line ends an event.
		if line := lines.Bytes(); len(line) > 0 {
			pending.setField(line)
			continue
		}
		if pending.name == "" {
			continue // a keep-alive comment
		}

		last, err := handle(pending)
		if last {
			_, _ = io.Copy(io.Discard, body) // lets net/http reuse the connection
		}
		if last || err != nil {
			return err
		}
		pending = event{data: pending.data[:0]}
	}

	if err := lines.Err(); err != nil {
		return c.connectionError(err)
	}
	return c.connectionError(io.ErrUnexpectedEOF)
}

// setField parses one line of an event. The server never splits an event's data over several lines.
func (e *event) setField(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(": "))
	switch string(field) {
	case "id":
		e.id = string(value)
	case "event":
		e.name = string(value)
	case "data":
		e.data = append(e.data[:0], value...)
	}
}

// followLog follows the numbered log of a job, which is a turn, a batch or a GPU lease. It passes each entry to fn,
// unless fn is nil, and returns the job when the job ends.
func followLog[Job, Entry any](
	ctx context.Context, c *Client, path string, after int64, fn func(Entry) error,
) (*Job, error) {
	var job *Job
	err := c.follow(ctx, path, params("after", strconv.FormatInt(after, 10)), func(e event) (bool, error) {
		if e.name == "end" {
			return true, e.decode(&job)
		}
		if e.name == "entry" && fn != nil {
			return false, deliver(e, fn)
		}
		return false, nil
	})
	return job, err
}
