package templates

import (
	"slices"
	"sync"
)

const maxLogSize = 4 << 20

// buildLog keeps the start of a build's output. The end of a failed step's output is in the build's error.
type buildLog struct {
	mu      sync.Mutex
	content []byte
	// grown is closed and replaced whenever content grows.
	grown chan struct{}
}

func newBuildLog() *buildLog { return &buildLog{grown: make(chan struct{})} }

// Write never fails. It drops all output once the log is full.
func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.content) > maxLogSize || len(p) == 0 {
		return len(p), nil
	}

	l.content = append(l.content, p...)
	if len(l.content) > maxLogSize {
		l.content = append(l.content, "\nThe rest of the log is left out.\n"...)
	}
	close(l.grown)
	l.grown = make(chan struct{})
	return len(p), nil
}

// readFrom returns the log from an offset on, and a channel that is closed when the log grows.
func (l *buildLog) readFrom(offset int) (part []byte, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(tailFrom(l.content, offset)), l.grown
}

// tailFrom accepts any offset, since offsets come from clients.
func tailFrom(log []byte, offset int) []byte { return log[min(max(offset, 0), len(log)):] }
