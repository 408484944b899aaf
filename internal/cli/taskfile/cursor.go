package taskfile

import "strings"

// cursor is a place in a text.
type cursor struct {
	rest string
	line int
}

func (c *cursor) skip(n int) {
	c.line += strings.Count(c.rest[:n], "\n")
	c.rest = c.rest[n:]
}

func (c *cursor) firstLine() string {
	line, _, _ := strings.Cut(c.rest, "\n")
	return line
}
