package llmusage

// scanner splits JSON into keys, values and brackets. It checks nothing, and keeps only the start of each value.
type scanner struct {
	inString, escaped bool
	pending           bool // a string has ended, and the next byte says whether it is a key
	kept              int
	buf               [6 * maxModel]byte // room for a model's name with every byte escaped
}

func (s *scanner) reset() {
	s.inString = false
	s.escaped = false
	s.pending = false
	s.kept = 0
}

func (s *scanner) keep(b byte) {
	if s.kept < len(s.buf) {
		s.buf[s.kept] = b
		s.kept++
	}
}

func (s *scanner) next(b byte, r *reply) {
	if s.inString {
		s.nextInString(b, r)
		return
	}
	if b <= ' ' {
		return
	}
	if s.pending {
		if b == ':' {
			r.onKey(s.buf[:s.kept])
		} else {
			r.onString(s.buf[:s.kept])
		}
		s.reset()
	}
	switch b {
	case '"':
		s.reset()
		s.inString = true
	case ':':
	case '{', '[':
		s.reset()
		r.onOpen(b == '{')
	case ',', '}', ']':
		r.onScalar(s.buf[:s.kept])
		s.reset()
		if b != ',' {
			r.onClose()
		}
	default:
		s.keep(b)
	}
}

func (s *scanner) nextInString(b byte, r *reply) {
	switch {
	case b == '\n' || b == '\r': // no string has one, so this one is broken
		s.reset()
	case b == '"' && !s.escaped:
		s.inString = false
		s.pending = true
	case b == '\\' && !s.escaped:
		s.escaped = true
		s.keep(b)
	default:
		s.escaped = false
		s.keep(b)
		// Text is counted as it comes, since the reply may be cut within it.
		r.onStringByte()
	}
}
