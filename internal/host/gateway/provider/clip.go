package provider

import (
	"bufio"
	"errors"
)

// maxToken is how much of each string is looked at.
const maxToken = 512

// maxBare bounds a number or a run of white space, which the decoder would hold whole.
const maxBare = 64 << 10

var errLongToken = errors.New("a number or a run of white space is too long")

// clipped is JSON with its strings cut short, so that reading an image of 30 MB takes no more memory than a word.
type clipped struct {
	source *bufio.Reader

	inString bool
	// length is that of the present string, or of what has come since the last punctuation.
	length int
	// escape counts the bytes that remain of an escape, which must not be cut. afterBackslash is set at its start.
	escape         int
	afterBackslash bool
	dropping       bool
}

// Read waits for more from the source only when it has nothing to return.
func (c *clipped) Read(p []byte) (n int, err error) {
	for n < len(p) && (n == 0 || c.source.Buffered() > 0) {
		if c.dropping && !c.afterBackslash {
			c.skipText()
		}
		if n > 0 && c.source.Buffered() == 0 {
			break
		}
		b, err := c.source.ReadByte()
		if err != nil {
			return n, err
		}
		if c.keeps(b) {
			p[n] = b
			n++
		}
		if !c.inString && c.length > maxBare {
			return n, errLongToken
		}
	}
	return n, nil
}

// skipText drops what has been buffered up to the end of the string.
func (c *clipped) skipText() {
	buffered, _ := c.source.Peek(c.source.Buffered()) // it cannot fail
	end := 0
	for end < len(buffered)-1 && buffered[end] != '"' {
		if buffered[end] == '\\' {
			end++
		}
		end++
	}
	_, _ = c.source.Discard(end) // nor can this
}

func (c *clipped) keeps(b byte) bool {
	c.length++
	switch {
	case !c.inString:
		c.inString = b == '"'
		if c.inString || b == ',' || b == ':' {
			c.length = 0
		}
		return true
	case c.afterBackslash:
		c.afterBackslash = false
		if b == 'u' && !c.dropping {
			c.escape = 4
		}
	case b == '"':
		*c = clipped{source: c.source}
	case c.escape > 0:
		c.escape--
	default:
		c.dropping = c.length > maxToken
		c.afterBackslash = b == '\\'
	}
	return !c.dropping
}
