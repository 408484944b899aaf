package e2b

import (
	"errors"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/server/middleware"
)

var errStreamFinished = errors.New("the stream has finished")

// stream sends events to a client. After the first event, it fills each silence with keep-alive events, so that clients
// and proxies do not drop the connection.
type stream[T any] struct {
	write     func(T) error
	keepAlive T
	interval  time.Duration

	mu sync.Mutex
	// timer sends the next keep-alive event. It is nil until the first event has been sent.
	timer    *time.Timer
	finished bool
}

func (s *stream[T]) send(event T) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return errStreamFinished
	}

	if s.timer == nil {
		s.timer = time.AfterFunc(s.interval, func() { _ = s.send(s.keepAlive) })
	}
	s.timer.Reset(s.interval)
	return s.write(event)
}

// finish stops the keep-alive events, and must be called before the handler returns. If the stream has begun and err
// says that the sandbox is gone, finish breaks the connection, because that is how clients expect to learn of it.
func (s *stream[T]) finish(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
	if s.timer == nil {
		return
	}

	s.timer.Stop()
	if isSandboxGone(err) {
		middleware.AbortIfError(err)
	}
}
