package mask

// maxLookBack keeps the look for a byte outside the alphabet cheap in data that has none, such as base64.
const maxLookBack = 16

// filter rules out nearly every offset of a download at a glance, so that few are searched.
type filter struct {
	// alphabet has each byte that can occur within a form, escaped or not. shortest is the length of the shortest form.
	alphabet [256]bool
	shortest int
	// pairs has a bit for each two bytes with which a form can start.
	pairs [1 << 16 / 64]uint64
}

func (f *filter) addPair(a, b byte) {
	pair := uint(a)<<8 | uint(b)
	f.pairs[pair/64] |= 1 << (pair % 64)
}

func (f *filter) hasPair(a, b byte) bool {
	pair := uint(a)<<8 | uint(b)
	return f.pairs[pair/64]&(1<<(pair%64)) != 0
}

func (f *filter) add(form form) {
	if f.shortest == 0 || len(form.text) < f.shortest {
		f.shortest = len(form.text)
	}
	var used [256]bool
	for _, b := range []byte(form.text) {
		used[b] = true
	}
	first := rune(form.text[0])
	second := rune(form.text[1])
	for a := range rune(256) {
		inEscape := startsEscape(a) || isAlphanumeric(byte(a)) || a == '#' || a == ';'
		if inEscape || used[form.encoding.canonical(a)] || form.encoding.skips(a) {
			f.alphabet[a] = true
		}
		isFirst := form.encoding.canonical(a) == first
		if !isFirst && !startsEscape(a) {
			continue
		}
		for b := range rune(256) {
			continues := isFirst && (form.encoding.canonical(b) == second || form.encoding.skips(b))
			if startsEscape(b) || continues || startsEscape(a) && mayEscape(form, byte(a), byte(b)) {
				f.addPair(byte(a), byte(b))
			}
		}
	}
}

// mayEscape reports whether an escape that starts with two bytes can stand for a form's first character.
func mayEscape(form form, a, b byte) bool {
	c := unescape([]byte{a, b})
	return c == unfinished || form.encoding.canonical(c) == rune(form.text[0])
}

// candidate returns the first offset from some offset on at which a form may start, or the length of the data.
func (f *filter) candidate(data []byte, from int) int {
	for from < len(data) && f.shortest > 0 {
		// No form spans a byte outside the alphabet. Looking for one backwards skips a form's length at a time.
		end := min(from+f.shortest, len(data))
		at := end
		for at > max(from, end-maxLookBack) && f.alphabet[data[at-1]] {
			at--
		}
		if at > max(from, end-maxLookBack) {
			from = at
			continue
		}
		for end = min(end, len(data)-1); from < end; from++ {
			if f.hasPair(data[from], data[from+1]) {
				return from
			}
		}
		if from == len(data)-1 {
			return from // its second byte is yet to come
		}
	}
	return len(data)
}
