package api

import (
	"bytes"
	"net/http"
	"sync"
	"time"
)

const (
	eventsType = "text/event-stream"
	// keepAlive keeps proxies from closing a quiet stream.
	keepAlive = 15 * time.Second
)

// eventStream writes server-sent events.
type eventStream struct {
	w http.ResponseWriter

	mu     sync.Mutex
	buffer bytes.Buffer
	// idle is nil until the first event.
	idle   *time.Timer
	closed bool
}

// serveEvents lets fn send events. Its failure is an ordinary error response
// before the first event, and an error event after.
func serveEvents(w http.ResponseWriter, r *http.Request, fn func(*eventStream) error) error {
	w.Header().Set("X-Accel-Buffering", "no")
	events := &eventStream{w: w}
	err := fn(events)
	if events.idle == nil {
		return err
	}
	if err != nil {
		_ = events.send("error", "", problemOf(r.Context(), err))
	}
	events.mu.Lock()
	defer events.mu.Unlock()
	events.closed = true
	events.idle.Stop()
	return nil
}

func (e *eventStream) send(name, id string, data any) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.idle == nil {
		e.idle = time.AfterFunc(keepAlive, e.ping)
	}
	e.buffer.Reset()
	if id != "" {
		e.buffer.WriteString("id: " + id + "\n")
	}
	e.buffer.WriteString("event: " + name + "\ndata: ")
	if err := jsonFormat.Marshal(&e.buffer, data); err != nil {
		return err
	}
	e.buffer.WriteByte('\n')
	return e.write(e.buffer.Bytes())
}

func (e *eventStream) ping() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		_ = e.write([]byte(":\n\n"))
	}
}

func (e *eventStream) write(p []byte) error {
	e.idle.Reset(keepAlive)
	if _, err := e.w.Write(p); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}
