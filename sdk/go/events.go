package paddock

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// maxEvent is far above any event that the server sends.
const maxEvent = 64 << 20

// follow reads server-sent events, and reconnects after the last one it handled,
// until handle reports the final event. A stream that merely stops is never
// taken for one that has finished.
func (c *Client) follow(ctx context.Context, path string, query url.Values, handle func(name string, data []byte) (final bool, err error)) error {
	r := request{method: http.MethodGet, path: path, query: query, header: http.Header{"Accept": {"text/event-stream"}}}
	for retry := c.newRetry(); ; {
		res, err := c.send(ctx, r)
		if err == nil {
			err = c.readEvents(res.Body, func(id, name string, data []byte) (bool, error) {
				if name == "error" {
					var e Error
					return false, errors.Join(json.Unmarshal(data, &e), &e)
				}
				retry.reset()
				if id != "" {
					r.header.Set("Last-Event-ID", id)
				}
				return handle(name, data)
			})
			_ = res.Body.Close()
		}
		if err = retry.after(ctx, err); !errors.Is(err, errAgain) {
			return err
		}
	}
}

func (c *Client) readEvents(body io.Reader, handle func(id, name string, data []byte) (bool, error)) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 32<<10), maxEvent)
	var id, name string
	var data []byte
	for lines.Scan() {
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		switch string(field) {
		case "id":
			id = string(value)
		case "event":
			name = string(value)
		case "data":
			data = append(data[:0], value...)
		}
		if len(lines.Bytes()) > 0 || name == "" {
			continue
		}
		final, err := handle(id, name, data)
		if final {
			_, _ = io.Copy(io.Discard, body) // frees the connection for the next call
		}
		if final || err != nil {
			return err
		}
		id = ""
		name = ""
	}
	if err := lines.Err(); err != nil {
		return c.broken(err)
	}
	return c.broken(io.ErrUnexpectedEOF)
}

// followLog reads the numbered log of a turn, a batch or a lease, and returns that when it has ended.
func followLog[Record, Entry any](ctx context.Context, c *Client, path string, after int64, fn func(Entry) error) (record *Record, err error) {
	err = c.follow(ctx, path, params("after", strconv.FormatInt(after, 10)), func(name string, data []byte) (bool, error) {
		var entry Entry
		switch {
		case name == "end":
			return true, json.Unmarshal(data, &record)
		case name != "entry" || fn == nil:
			return false, nil
		}
		if err := json.Unmarshal(data, &entry); err != nil {
			return false, err
		}
		return false, fn(entry)
	})
	return record, err
}
