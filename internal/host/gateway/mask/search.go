package mask

import (
	"strings"
	"unicode/utf8"
)

// maxFiller limits the filler bytes between two characters of a form, such as a line break and its indentation.
const maxFiller = 128

// search finds and masks the secrets in a buffer. It can be run repeatedly, and reuses its memory.
type search struct {
	decoder  decoder
	patterns *Patterns

	// These fields are scratch space.
	firstChars, nextChars []reading
	pending               []matchState
	branches              map[matchState]bool

	// The remaining fields are the results of the latest run.

	// count is the number of secrets that were masked.
	count int64
	// partialStart is the offset of the first possible match that the end of the data cuts off, or else the length
	// of the data.
	partialStart int
	// revealingStart is like partialStart, but only for matches that are long enough to give something away.
	revealingStart int
}

// matchState is one way in which a form could be matching. Because data can be read in several ways, the search
// tracks a set of states, like a nondeterministic automaton.
type matchState struct {
	// matched is the number of bytes of the form that match the data before offset.
	matched, offset int
	// filler is the number of bytes that have been skipped since the last matching character.
	filler int
}

// run finds each secret in raw, and overwrites it at the same offsets in masked.
func (s *search) run(patterns *Patterns, masked, raw []byte) {
	s.patterns = patterns
	s.decoder = decoder{data: raw}
	s.count = 0
	s.partialStart = len(raw)
	s.revealingStart = len(raw)

	start := patterns.prefilter.nextCandidate(raw, 0)
	for start < len(raw) {
		s.maskAt(masked, start)
		start = patterns.prefilter.nextCandidate(raw, start+1)
	}
}

// maskAt tries each form that can begin at start.
func (s *search) maskAt(masked []byte, start int) {
	s.decoder.hitEnd = false
	s.firstChars = s.decoder.appendReadings(s.firstChars[:0], start, maxNesting)
	if s.decoder.hitEnd {
		s.partialStart = min(s.partialStart, start)
	}

	for _, first := range s.firstChars {
		for _, f := range s.patterns.byFirstChar[firstCharIndex(first.char)] {
			end, partialLength := s.match(f, first)
			if partialLength > 0 {
				s.partialStart = min(s.partialStart, start)
			}
			if partialLength >= f.encoding.revealingLength() {
				s.revealingStart = min(s.revealingStart, start)
			}
			if end > 0 && overwrite(masked[start:end]) {
				s.count++
			}
		}
	}
}

// overwrite replaces a secret with asterisks, and reports whether it had not been masked before. It keeps line breaks
// and NULs, on which the framing of a stream may depend.
func overwrite(secret []byte) (isNew bool) {
	isNew = secret[len(secret)-1] != '*'
	for i, b := range secret {
		if b != '\n' && b != '\r' && b != 0 {
			secret[i] = '*'
		}
	}
	return isNew
}

// match follows a form from its first character. end is the offset after the longest complete match, or 0 if there
// is none. If the data ran out during a match, partialLength is how many bytes of the form had matched by then.
func (s *search) match(f form, first reading) (end, partialLength int) {
	clear(s.branches)
	s.pending = f.appendNextStates(s.pending[:0], matchState{}, first)
	for len(s.pending) > 0 {
		state := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		if state.matched == len(f.text) {
			end = max(end, state.offset)
			continue
		}

		s.decoder.hitEnd = false
		s.nextChars = s.decoder.appendReadings(s.nextChars[:0], state.offset, maxNesting)
		if s.decoder.hitEnd {
			partialLength = max(partialLength, state.matched)
		}

		before := len(s.pending)
		for _, next := range s.nextChars {
			s.pending = f.appendNextStates(s.pending, state, next)
		}
		// Each branch is explored only once. Otherwise a run of backslashes would take exponential time.
		isBranch := len(s.pending) > before+1
		if isBranch && !s.addBranch(state) {
			s.pending = s.pending[:before]
		}
	}
	return end, partialLength
}

// addBranch records that a match has branched at state, and reports whether that is the first time.
func (s *search) addBranch(state matchState) bool {
	if s.branches[state] {
		return false
	}
	if s.branches == nil {
		s.branches = map[matchState]bool{}
	}
	s.branches[state] = true
	return true
}

// appendNextStates appends the states to which one more character leads.
func (f form) appendNextStates(states []matchState, from matchState, next reading) []matchState {
	rest := f.text[from.matched:]
	if f.encoding.canonical(next.char) == rune(rest[0]) {
		states = append(states, matchState{matched: from.matched + 1, offset: next.end})
	}

	// An escape such as \u00e9 stands for all the bytes of a UTF-8 character.
	if next.char >= utf8.RuneSelf && strings.HasPrefix(rest, string(next.char)) {
		states = append(states, matchState{matched: from.matched + utf8.RuneLen(next.char), offset: next.end})
	}

	filler := from.filler + next.end - from.offset
	if from.matched > 0 && filler <= maxFiller && f.encoding.isFiller(next.char) {
		states = append(states, matchState{matched: from.matched, offset: next.end, filler: filler})
	}
	return states
}
