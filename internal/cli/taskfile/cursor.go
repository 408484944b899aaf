package taskfile

import "strings"

// cursor is a position in a text.
type cursor struct {
	// rest is the text from the position on, and line is the number of the position's line.
	rest string
	line int
}

func newCursor(text string) cursor { return cursor{rest: text, line: 1} }

// skip moves forward by n bytes.
func (c *cursor) skip(n int) {
	c.line += strings.Count(c.rest[:n], "\n")
	c.rest = c.rest[n:]
}

func (c *cursor) skipEmptyLines() { c.skip(len(c.rest) - len(strings.TrimLeft(c.rest, "\n"))) }

// restOfLine returns the text up to the next newline, without moving.
func (c *cursor) restOfLine() string {
	line, _, _ := strings.Cut(c.rest, "\n")
	return line
}
