package provider

import (
	"bufio"
	"errors"
)

const (
	// maxStringLength is how many bytes of each JSON string are inspected.
	maxStringLength = 512
	// maxUnquotedLength limits a number or a run of white space, which the JSON decoder would buffer whole.
	maxUnquotedLength = 64 << 10
)

var errUnquotedTooLong = errors.New("a number or a run of white space is too long")

// truncatingReader reads JSON with every string cut to maxStringLength, so that an inline image of 30 MB needs no
// more memory than a word. The output is still valid JSON.
type truncatingReader struct {
	source *bufio.Reader

	inString bool
	// length counts the bytes of the current string or, outside a string, the bytes since the last punctuation.
	length int
	// afterBackslash is set after the first byte of an escape, and hexDigitsLeft counts the remaining digits of a
	// \u escape. A string is never cut inside an escape.
	afterBackslash bool
	hexDigitsLeft  int
	// dropping is set while the rest of a long string is being discarded.
	dropping bool
}

// Read blocks on the source only when it has nothing to return.
func (r *truncatingReader) Read(p []byte) (int, error) {
	n := 0
	for n < len(p) {
		if r.dropping && !r.afterBackslash {
			r.discardBufferedText()
		}
		if n > 0 && r.source.Buffered() == 0 {
			break
		}

		b, err := r.source.ReadByte()
		if err != nil {
			return n, err
		}
		if r.consume(b) {
			p[n] = b
			n++
		}
		if !r.inString && r.length > maxUnquotedLength {
			return n, errUnquotedTooLong
		}
	}
	return n, nil
}

// discardBufferedText skips ahead to the end of the string, as far as that is possible without blocking. Neither Peek
// nor Discard can fail for bytes that are already buffered.
func (r *truncatingReader) discardBufferedText() {
	buffered, _ := r.source.Peek(r.source.Buffered())
	end := 0
	for end < len(buffered)-1 && buffered[end] != '"' {
		if buffered[end] == '\\' {
			end++
		}
		end++
	}
	_, _ = r.source.Discard(end)
}

// consume advances the state by one byte, and reports whether the byte belongs in the output.
func (r *truncatingReader) consume(b byte) bool {
	r.length++
	switch {
	case !r.inString:
		r.inString = b == '"'
		if r.inString || b == ',' || b == ':' {
			r.length = 0
		}
		return true
	case r.afterBackslash:
		r.afterBackslash = false
		if b == 'u' && !r.dropping {
			r.hexDigitsLeft = 4
		}
	case b == '"':
		*r = truncatingReader{source: r.source}
	case r.hexDigitsLeft > 0:
		r.hexDigitsLeft--
	default:
		r.dropping = r.length > maxStringLength
		r.afterBackslash = b == '\\'
	}
	return !r.dropping
}
