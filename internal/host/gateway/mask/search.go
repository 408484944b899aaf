package mask

import (
	"strings"
	"unicode/utf8"
)

// maxGap bounds the bytes between two characters of a form, such as a line break with its indentation.
const maxGap = 128

// search is one pass over some data.
type search struct {
	escaped

	mask *Mask
	// These are scratch space.
	starts, readings []reading
	pending          []position
	seen             map[position]bool

	// count is the number of secrets that were overwritten.
	count int64
	// open is the offset of the first form that the data ends within, or else the data's length.
	// telling is the same among the forms of which enough has come to give something away.
	open, telling int
}

// position is how many bytes of a form have matched up to an offset, and how many were skipped since the last of them.
type position struct{ matched, at, gap int }

// cover overwrites in out each secret that is in raw.
func (s *search) cover(m *Mask, out, raw []byte) {
	s.mask = m
	s.data = raw
	s.nested = nil
	s.count = 0
	s.open = len(raw)
	s.telling = len(raw)
	for at := m.candidate(raw, 0); at < len(raw); at = m.candidate(raw, at+1) {
		s.try(out, at)
	}
}

// try follows each form that can start at an offset.
func (s *search) try(out []byte, start int) {
	s.short = false
	s.starts = s.read(s.starts[:0], start, maxNesting)
	if s.short {
		s.open = min(s.open, start)
	}
	for _, first := range s.starts {
		for _, f := range s.mask.byFirst[firstByte(first.char)] {
			end, unfinishedAt := s.follow(f, first)
			if unfinishedAt > 0 {
				s.open = min(s.open, start)
			}
			if unfinishedAt >= f.encoding.telling() {
				s.telling = min(s.telling, start)
			}
			if end > 0 && overwrite(out[start:end]) {
				s.count++
			}
		}
	}
}

// firstByte is the index of a character in Mask.byFirst. All beyond ASCII share one.
func firstByte(c rune) rune { return min(c, utf8.RuneSelf) }

// overwrite keeps line breaks, on which the framing of a stream may depend. It reports whether the secret is a new one.
func overwrite(secret []byte) bool {
	isNew := secret[len(secret)-1] != '*'
	for i, b := range secret {
		if b != '\n' && b != '\r' && b != 0 {
			secret[i] = '*'
		}
	}
	return isNew
}

// follow matches the rest of a form. It returns the offset of its end, or 0 if it is not there.
// If the data ran out within the form, it also returns how much of the form had matched by then.
func (s *search) follow(f form, first reading) (end, unfinishedAt int) {
	clear(s.seen)
	s.pending = f.advance(s.pending[:0], position{}, first)
	for len(s.pending) > 0 {
		p := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		if p.matched == len(f.text) {
			end = max(end, p.at)
			continue
		}
		s.short = false
		s.readings = s.read(s.readings[:0], p.at, maxNesting)
		if s.short {
			unfinishedAt = max(unfinishedAt, p.matched)
		}
		before := len(s.pending)
		for _, r := range s.readings {
			s.pending = f.advance(s.pending, p, r)
		}
		if len(s.pending) > before+1 && s.revisits(p) {
			s.pending = s.pending[:before]
		}
	}
	return end, unfinishedAt
}

// revisits remembers where a match has branched. Without that, a row of backslashes takes exponential time.
func (s *search) revisits(p position) bool {
	if s.seen == nil {
		s.seen = map[position]bool{}
	}
	seen := s.seen[p]
	s.seen[p] = true
	return seen
}

// advance appends the positions that one more character leads to.
func (f form) advance(next []position, from position, r reading) []position {
	rest := f.text[from.matched:]
	if f.encoding.canonical(r.char) == rune(rest[0]) {
		next = append(next, position{matched: from.matched + 1, at: r.end})
	}
	// An escape such as \u00e9 stands for all the bytes of a character.
	if r.char >= utf8.RuneSelf && strings.HasPrefix(rest, string(r.char)) {
		next = append(next, position{matched: from.matched + utf8.RuneLen(r.char), at: r.end})
	}
	gap := from.gap + r.end - from.at
	if from.matched > 0 && gap <= maxGap && f.encoding.skips(r.char) {
		next = append(next, position{matched: from.matched, at: r.end, gap: gap})
	}
	return next
}
