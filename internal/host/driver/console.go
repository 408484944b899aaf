package driver

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	consoleBytes = 8 << 10
	consoleLines = 20
)

// Console is a writer that keeps only the end of its input. A guest can write to its console without limit, so the
// output never goes to a file. The zero Console is ready to use, and is safe for concurrent use.
type Console struct {
	mu   sync.Mutex
	tail []byte
}

func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.tail = append(c.tail, p...)
	if excess := len(c.tail) - consoleBytes; excess > 0 {
		c.tail = append(c.tail[:0], c.tail[excess:]...)
	}
	return len(p), nil
}

// Drain copies r into the console until r ends or fails.
func (c *Console) Drain(r io.Reader) {
	// Hiding a file's WriteTo method makes io.CopyBuffer use this small buffer, which lives as long as the guest.
	onlyReader := struct{ io.Reader }{r}
	_, _ = io.CopyBuffer(c, onlyReader, make([]byte, 4096))
}

// String returns the last lines of output.
func (c *Console) String() string { return c.Without(nil) }

// Without returns the last lines of output that do not match noise. A nil noise matches nothing.
func (c *Console) Without(noise *regexp.Regexp) string {
	c.mu.Lock()
	defer c.mu.Unlock()

	text := strings.TrimSpace(strings.ReplaceAll(string(c.tail), "\r", ""))
	lines := strings.Split(text, "\n")
	if noise != nil {
		lines = slices.DeleteFunc(lines, noise.MatchString)
	}
	return strings.Join(lines[max(len(lines)-consoleLines, 0):], "\n")
}
