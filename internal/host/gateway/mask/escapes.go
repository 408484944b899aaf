package mask

import (
	"html"
	"slices"
	"unicode/utf8"
)

const (
	// maxNesting is how many layers of escapes are undone, as in a URL in JSON in a URL in HTML.
	maxNesting = 4
	// maxEscape is the length of the longest escape, such as &#x0000002B; or &VerticalLine;.
	maxEscape = 18
)

// What an escape stands for, where that is no character.
const (
	unfinished rune = -1
	invalid    rune = -2
)

func startsEscape(c rune) bool { return c == '%' || c == '\\' || c == '&' }

// unescape returns the character that a sequence which begins with %, \ or & stands for.
// Its caller adds one byte at a time, and stops at the first result that is not unfinished.
func unescape(sequence []byte) rune {
	body := sequence[1:]
	switch {
	case sequence[0] == '%':
		return number(body, 16, 2)
	case sequence[0] == '&':
		return entity(sequence)
	case body[0] == 'u':
		return number(body[1:], 16, 4)
	case body[0] == 'x':
		return number(body[1:], 16, 2)
	case body[0] >= '0' && body[0] <= '3':
		return number(body, 8, 3)
	case body[0] == 'n':
		return '\n'
	case body[0] == 'r':
		return '\r'
	case body[0] == 't':
		return '\t'
	case isAlphanumeric(body[0]) || body[0] >= utf8.RuneSelf:
		return invalid
	}
	return rune(body[0])
}

func isAlphanumeric(b byte) bool { return b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z' }

// number reads the value of an escape that has a fixed count of digits.
func number(digits []byte, base rune, count int) (value rune) {
	for _, b := range digits {
		digit := base
		if b >= '0' && b <= '9' {
			digit = rune(b - '0')
		} else if isAlphanumeric(b) {
			digit = rune(b|0x20-'a') + 10
		}
		if digit >= base {
			return invalid
		}
		value = value*base + digit
	}
	if len(digits) < count {
		return unfinished
	}
	return value
}

func entity(sequence []byte) rune {
	last := sequence[len(sequence)-1]
	if last != ';' {
		if len(sequence) < maxEscape && (isAlphanumeric(last) || last == '#' && len(sequence) == 2) {
			return unfinished
		}
		return invalid
	}
	text := html.UnescapeString(string(sequence))
	c, size := utf8.DecodeRuneInString(text)
	if size != len(text) {
		return invalid
	}
	return c
}

// reading is a character that some bytes can stand for, and the offset after them.
type reading struct {
	char rune
	end  int
}

// escaped is data in which each character may be escaped, and each character of an escape escaped again.
// Nothing says which escapes a server applied, so %2B is read both as a plus sign and as a percent sign before 2B.
type escaped struct {
	data []byte
	// short is set when a reading has needed more data than there is.
	short bool
	// nested remembers the readings of escapes within escapes, which would otherwise take exponential time.
	nested map[place]nestedReadings
}

type place struct{ at, depth int }

type nestedReadings struct {
	all   []reading
	short bool
}

// maxRemembered bounds escaped.nested. A search moves forward, so it seldom needs what has been dropped.
const maxRemembered = 4096

// read appends every reading at an offset that undoes up to depth layers of escapes.
func (e *escaped) read(all []reading, at, depth int) []reading {
	if at >= len(e.data) {
		e.short = true
		return all
	}
	first := len(all)
	last := reading{rune(e.data[at]), at + 1}
	all = append(all, last)
	for layer := 0; layer < depth && startsEscape(last.char); layer++ {
		var plain bool
		last, plain = e.readPlain(last)
		if !plain {
			return append(all[:first], e.readNested(at, depth)...)
		}
		if last.char >= 0 {
			all = append(all, last)
		}
	}
	return all
}

// readPlain is the quick way to read an escape whose other characters are not escaped, which nearly all are.
func (e *escaped) readPlain(start reading) (r reading, plain bool) {
	sequence := append(make([]byte, 0, maxEscape), byte(start.char))
	for r = (reading{unfinished, start.end}); r.char == unfinished; r.end++ {
		if r.end == len(e.data) {
			e.short = true
			break
		}
		if startsEscape(rune(e.data[r.end])) {
			return r, false
		}
		sequence = append(sequence, e.data[r.end])
		r.char = unescape(sequence)
	}
	return r, true
}

// readNested returns the readings with one layer fewer, and what the escapes that begin with those stand for.
func (e *escaped) readNested(at, depth int) []reading {
	found, known := e.nested[place{at, depth}]
	if !known {
		wasShort := e.short
		e.short = false
		found.all = e.read(nil, at, depth-1)
		for _, start := range found.all {
			if startsEscape(start.char) {
				sequence := append(make([]byte, 0, maxEscape), byte(start.char))
				found.all = e.finish(found.all, sequence, start.end, depth-1)
			}
		}
		found.short = e.short
		e.short = wasShort
		if e.nested == nil || len(e.nested) >= maxRemembered {
			e.nested = map[place]nestedReadings{}
		}
		e.nested[place{at, depth}] = found
	}
	e.short = e.short || found.short
	return found.all
}

// finish appends each new reading of an escape whose first characters are given.
func (e *escaped) finish(all []reading, sequence []byte, at, depth int) []reading {
	for _, next := range e.read(make([]reading, 0, 2*maxNesting), at, depth) {
		if next.char >= utf8.RuneSelf {
			continue
		}
		longer := append(sequence, byte(next.char)) //nolint:gocritic // each alternative reuses the same place
		switch c := unescape(longer); {
		case c == unfinished:
			all = e.finish(all, longer, next.end, depth)
		case c != invalid && !slices.Contains(all, reading{c, next.end}):
			all = append(all, reading{c, next.end})
		}
	}
	return all
}
