package mask

// maxLookBack limits the backward scan for a byte outside the alphabet. That keeps the scan cheap in data that has no
// such byte, such as base64.
const maxLookBack = 16

// prefilter cheaply rules out nearly every offset in a response, so that only a few need the full search.
type prefilter struct {
	// alphabet marks each byte that can occur inside a form, whether or not the form is escaped.
	alphabet [256]bool
	// shortest is the length of the shortest form, or 0 if there is no form.
	shortest int
	// pairs is a bit set of the two-byte sequences with which a form can start.
	pairs [1 << 16 / 64]uint64
}

func (p *prefilter) addPair(first, second byte) {
	pair := uint(first)<<8 | uint(second)
	p.pairs[pair/64] |= 1 << (pair % 64)
}

func (p *prefilter) hasPair(first, second byte) bool {
	pair := uint(first)<<8 | uint(second)
	return p.pairs[pair/64]&(1<<(pair%64)) != 0
}

func (p *prefilter) add(f form) {
	if p.shortest == 0 || len(f.text) < p.shortest {
		p.shortest = len(f.text)
	}
	p.addToAlphabet(f)
	p.addStartingPairs(f)
}

func (p *prefilter) addToAlphabet(f form) {
	var inText [256]bool
	for _, b := range []byte(f.text) {
		inText[b] = true
	}
	for char := range rune(256) {
		inEscape := startsEscape(char) || isAlphanumeric(byte(char)) || char == '#' || char == ';'
		if inEscape || inText[f.encoding.canonical(char)] || f.encoding.isFiller(char) {
			p.alphabet[char] = true
		}
	}
}

func (p *prefilter) addStartingPairs(f form) {
	for first := range rune(256) {
		isLiteral := f.encoding.canonical(first) == rune(f.text[0])
		isEscape := startsEscape(first)
		if !isLiteral && !isEscape {
			continue
		}
		for second := range rune(256) {
			canFollow := f.encoding.canonical(second) == rune(f.text[1]) || f.encoding.isFiller(second)
			if startsEscape(second) || (isLiteral && canFollow) || (isEscape && f.canStartWithEscape(first, second)) {
				p.addPair(byte(first), byte(second))
			}
		}
	}
}

// canStartWithEscape reports whether an escape that begins with two bytes could stand for the form's first character.
func (f form) canStartWithEscape(first, second rune) bool {
	char := unescape([]byte{byte(first), byte(second)})
	return char == incomplete || f.encoding.canonical(char) == rune(f.text[0])
}

// nextCandidate returns the first offset at or after from at which a form could start, or len(data) if there is none.
func (p *prefilter) nextCandidate(data []byte, from int) int {
	for from < len(data) && p.shortest > 0 {
		// No form contains a byte outside the alphabet. Looking for such a byte from the far end of the shortest
		// possible match skips up to a whole form's length at a time.
		end := min(from+p.shortest, len(data))
		lookBackLimit := max(from, end-maxLookBack)
		runStart := end
		for runStart > lookBackLimit && p.alphabet[data[runStart-1]] {
			runStart--
		}
		if runStart > lookBackLimit {
			from = runStart
			continue
		}

		lastByte := len(data) - 1
		for end = min(end, lastByte); from < end; from++ {
			if p.hasPair(data[from], data[from+1]) {
				return from
			}
		}
		if from == lastByte {
			return from // The second byte of the pair has not arrived yet.
		}
	}
	return len(data)
}
