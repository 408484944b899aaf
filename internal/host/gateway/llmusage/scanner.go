package llmusage

const maxEscapeLength = len(`\u0000`)

// scanner splits JSON into keys, values and brackets, one byte at a time. It validates nothing, and keeps only the
// beginning of each token.
type scanner struct {
	inString       bool
	afterBackslash bool
	// afterString is set when a string has ended. The next byte shows whether the string was a key or a value.
	afterString bool

	// buffer holds the first length bytes of the current token. It fits a model's name with every byte escaped.
	length int
	buffer [maxEscapeLength * maxModelLength]byte
}

func (s *scanner) reset() {
	s.inString = false
	s.afterBackslash = false
	s.afterString = false
	s.length = 0
}

func (s *scanner) token() []byte { return s.buffer[:s.length] }

func (s *scanner) appendToToken(b byte) {
	if s.length < len(s.buffer) {
		s.buffer[s.length] = b
		s.length++
	}
}

// next consumes one byte, and passes any token that it completes to the parser.
func (s *scanner) next(b byte, p *parser) {
	if s.inString {
		s.nextInString(b, p)
		return
	}
	if b <= ' ' {
		return
	}

	if s.afterString {
		if b == ':' {
			p.onKey(s.token())
		} else {
			p.onString(s.token())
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
		p.onOpen(b == '{')
	case ',':
		p.onValueEnd(s.token())
		s.reset()
	case '}', ']':
		p.onValueEnd(s.token())
		s.reset()
		p.onClose()
	default:
		s.appendToToken(b)
	}
}

func (s *scanner) nextInString(b byte, p *parser) {
	switch {
	case b == '\n' || b == '\r':
		s.reset() // A JSON string cannot contain a line break, so this string is malformed.
	case b == '"' && !s.afterBackslash:
		s.inString = false
		s.afterString = true
	case b == '\\' && !s.afterBackslash:
		s.afterBackslash = true
		s.appendToToken(b)
	default:
		s.afterBackslash = false
		s.appendToToken(b)
		// Text is counted as it arrives, because the response may break off in the middle of a string.
		p.onStringByte()
	}
}
