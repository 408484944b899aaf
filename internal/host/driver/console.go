package driver

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const consoleSize = 8 << 10

// Console keeps the end of what is written to it. A guest can write without
// limit, so its console never goes to a file.
type Console struct {
	mu   sync.Mutex
	tail []byte
}

func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tail = append(c.tail, p...)
	if extra := len(c.tail) - consoleSize; extra > 0 {
		c.tail = append(c.tail[:0], c.tail[extra:]...)
	}
	return len(p), nil
}

// String returns the last lines.
func (c *Console) String() string { return c.Without(nil) }

// Without returns the last of the lines that are not noise.
func (c *Console) Without(noise *regexp.Regexp) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(c.tail), "\r", "")), "\n")
	if noise != nil {
		lines = slices.DeleteFunc(lines, noise.MatchString)
	}
	return strings.Join(lines[max(len(lines)-20, 0):], "\n")
}
