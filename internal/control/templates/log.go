package templates

import "sync"

const maxLog = 4 << 20

// log keeps the start of what a build prints. Its error has the end.
type log struct {
	mu      sync.Mutex
	content []byte
	changed chan struct{}
}

func newLog() *log { return &log{changed: make(chan struct{})} }

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.content) > maxLog || len(p) == 0 {
		return len(p), nil
	}
	l.content = append(l.content, p...)
	if len(l.content) > maxLog {
		l.content = append(l.content, "\nThe rest of the log is left out.\n"...)
	}
	close(l.changed)
	l.changed = make(chan struct{})
	return len(p), nil
}

// from also returns a channel that closes when there is more.
func (l *log) from(offset int) ([]byte, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.content[min(max(offset, 0), len(l.content)):len(l.content):len(l.content)], l.changed
}
