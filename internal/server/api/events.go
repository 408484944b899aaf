package api

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// keepAliveInterval is the longest that an event stream stays silent. Proxies close connections that look idle.
const keepAliveInterval = 15 * time.Second

// eventStream writes server-sent events.
type eventStream struct {
	w http.ResponseWriter

	// mu serializes the handler's events with the timer's keep-alive comments.
	mu     sync.Mutex
	buffer bytes.Buffer
	// keepAlive is nil until the first event has been sent.
	keepAlive *time.Timer
	closed    bool
}

// serveEvents responds with the events that produce sends. If produce fails before its first event, serveEvents returns
// the error, to be sent as an ordinary response. A later failure is sent as an event named "error".
func serveEvents(w http.ResponseWriter, r *http.Request, produce func(*eventStream) error) error {
	w.Header().Set("X-Accel-Buffering", "no") // tells nginx not to buffer the response
	events := &eventStream{w: w}
	err := produce(events)
	if events.keepAlive == nil {
		return err
	}
	if err != nil {
		_ = events.send("error", "", problemOf(r.Context(), err))
	}
	events.close()
	return nil
}

// send writes one event with JSON data. A client that reconnects passes the last id that it saw as Last-Event-ID.
func (e *eventStream) send(name, id string, data any) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.keepAlive == nil {
		e.keepAlive = time.AfterFunc(keepAliveInterval, e.sendKeepAlive)
	}

	e.buffer.Reset()
	if id != "" {
		e.buffer.WriteString("id: " + id + "\n")
	}
	e.buffer.WriteString("event: " + name + "\ndata: ")
	if err := jsonFormat.Marshal(&e.buffer, data); err != nil {
		return fmt.Errorf("encode the %s event: %w", name, err)
	}
	e.buffer.WriteByte('\n')
	return e.write(e.buffer.Bytes())
}

// sendEmpty writes an event that has no data.
func (e *eventStream) sendEmpty(name, id string) error { return e.send(name, id, struct{}{}) }

func (e *eventStream) sendKeepAlive() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		_ = e.write([]byte(":\n\n"))
	}
}

// close stops the keep-alive comments, because nothing may write to the response after its handler has returned.
func (e *eventStream) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.keepAlive.Stop()
}

func (e *eventStream) write(p []byte) error {
	e.keepAlive.Reset(keepAliveInterval)
	return writeAndFlush(e.w, p)
}

func writeAndFlush(w http.ResponseWriter, p []byte) error {
	if _, err := w.Write(p); err != nil {
		return fmt.Errorf("write the response: %w", err)
	}
	if err := http.NewResponseController(w).Flush(); err != nil {
		return fmt.Errorf("flush the response: %w", err)
	}
	return nil
}

func errBadEventID() error {
	return errdefs.New(errdefs.Invalid, "Last-Event-ID is not the ID of an event in this stream").
		WithHint("pass the event's ID unchanged")
}
