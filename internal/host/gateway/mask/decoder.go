package mask

import (
	"slices"
	"unicode/utf8"
)

const (
	// maxNesting is how many layers of escapes are undone, as in a URL inside JSON inside a URL inside HTML.
	maxNesting = 4
	// maxCachedReadings limits the size of decoder.cache. A search only moves forward, so it seldom misses the entries
	// that are dropped.
	maxCachedReadings = 4096
)

// reading is a character that some bytes could stand for, and the offset just after those bytes.
type reading struct {
	char rune
	end  int
}

// decoder lists the characters that could be at an offset of some data, in which any character may be escaped, and
// any character of an escape may be escaped again.
//
// Nothing says which escapes a server has applied, so an offset can have several readings. For example, "%2B" is read
// both as a plus sign, and as a percent sign that is followed by "2B".
type decoder struct {
	data []byte
	// hitEnd is set when a reading needs more data than there is. The caller clears it.
	hitEnd bool
	// cache holds the readings of nested escapes, which would otherwise take exponential time.
	cache map[cacheKey]cachedReadings
}

type cacheKey struct{ offset, depth int }

type cachedReadings struct {
	readings []reading
	hitEnd   bool
}

// appendReadings appends every reading at an offset that undoes at most depth layers of escapes.
func (d *decoder) appendReadings(readings []reading, offset, depth int) []reading {
	if offset >= len(d.data) {
		d.hitEnd = true
		return readings
	}

	originalLen := len(readings)
	last := reading{char: rune(d.data[offset]), end: offset + 1}
	readings = append(readings, last)
	for layer := 0; layer < depth && startsEscape(last.char); layer++ {
		next, isSimple := d.readSimpleEscape(last)
		if !isSimple {
			return append(readings[:originalLen], d.readNestedEscapes(offset, depth)...)
		}
		if next.char != incomplete && next.char != invalid {
			readings = append(readings, next)
		}
		last = next
	}
	return readings
}

// readSimpleEscape is the fast path for an escape whose characters after the first are not themselves escaped, which
// is true of nearly all escapes. It returns false for any other.
func (d *decoder) readSimpleEscape(start reading) (result reading, isSimple bool) {
	sequence := append(make([]byte, 0, maxEscapeLength), byte(start.char))
	result = reading{char: incomplete, end: start.end}
	for result.char == incomplete {
		if result.end == len(d.data) {
			d.hitEnd = true
			break
		}
		next := d.data[result.end]
		if startsEscape(rune(next)) {
			return result, false
		}
		sequence = append(sequence, next)
		result.char = unescape(sequence)
		result.end++
	}
	return result, true
}

// readNestedEscapes is the general case of appendReadings. The caller must not modify the result.
func (d *decoder) readNestedEscapes(offset, depth int) []reading {
	key := cacheKey{offset: offset, depth: depth}
	entry, cached := d.cache[key]
	if !cached {
		entry = d.computeNestedEscapes(offset, depth)
		if d.cache == nil || len(d.cache) >= maxCachedReadings {
			d.cache = map[cacheKey]cachedReadings{}
		}
		d.cache[key] = entry
	}
	d.hitEnd = d.hitEnd || entry.hitEnd
	return entry.readings
}

// computeNestedEscapes returns the readings with one layer fewer, and the value of each escape that starts with one
// of those readings. It leaves d.hitEnd unchanged.
func (d *decoder) computeNestedEscapes(offset, depth int) cachedReadings {
	previousHitEnd := d.hitEnd
	d.hitEnd = false

	starts := d.appendReadings(nil, offset, depth-1)
	readings := starts
	for _, start := range starts {
		if startsEscape(start.char) {
			sequence := append(make([]byte, 0, maxEscapeLength), byte(start.char))
			readings = d.appendCompletions(readings, sequence, start.end, depth-1)
		}
	}

	entry := cachedReadings{readings: readings, hitEnd: d.hitEnd}
	d.hitEnd = previousHitEnd
	return entry
}

// appendCompletions appends each new reading of an escape that starts with sequence and continues at offset.
func (d *decoder) appendCompletions(readings []reading, sequence []byte, offset, depth int) []reading {
	for _, next := range d.appendReadings(make([]reading, 0, 2*maxNesting), offset, depth) {
		if next.char >= utf8.RuneSelf {
			continue
		}

		longer := append(sequence, byte(next.char)) //nolint:gocritic // Each alternative may overwrite the previous one.
		completed := reading{char: unescape(longer), end: next.end}
		if completed.char == incomplete {
			readings = d.appendCompletions(readings, longer, next.end, depth)
		} else if completed.char != invalid && !slices.Contains(readings, completed) {
			readings = append(readings, completed)
		}
	}
	return readings
}
