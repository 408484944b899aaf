// Package excerpt shortens long output to its head and its tail, with a marker between them that says how much is
// missing. The head shows what ran, and the tail usually has the error or the answer. It is used by the server.
package excerpt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const markerFormat = "\n[paddock: %d bytes cut]\n"

// maxMarkerSize is enough for a marker with any count.
const maxMarkerSize = 48

var leadingMarker = regexp.MustCompile(`^\n\[paddock: (\d{1,18}) bytes cut\]\n`)

// SideLimit returns how many bytes the head and the tail may each have in an excerpt of at most limit bytes.
func SideLimit(limit int) int { return (limit - maxMarkerSize) / 2 }

// Join builds an excerpt from the two ends of a text and the number of bytes omitted between them.
func Join(head string, omitted int64, tail string) string {
	return head + fmt.Sprintf(markerFormat, omitted) + tail
}

// Append adds more text to kept, and returns the whole if that fits in limit bytes, or else an excerpt in valid UTF-8.
// kept must be empty, or the result of an earlier call with the same limit. A caller can therefore follow a stream
// with no state but that string.
func Append(kept, more string, limit int) string {
	sideLimit := SideLimit(limit)
	p, isExcerpt := split(kept, sideLimit)
	if isExcerpt {
		p.tail += more
	} else {
		whole := kept + more
		if len(whole) <= limit {
			return whole
		}
		p.head = strings.ToValidUTF8(whole[:sideLimit], "")
		p.tail = whole[len(p.head):]
	}

	tail := strings.ToValidUTF8(p.tail[max(len(p.tail)-sideLimit, 0):], "")
	return Join(p.head, p.omitted+int64(len(p.tail)-len(tail)), tail)
}

// parts are the arguments that Join was given.
type parts struct {
	head    string
	omitted int64
	tail    string
}

// split undoes Join, or reports false if text is not an excerpt. It looks for the marker only where Append puts it:
// after the last whole character within sideLimit.
func split(text string, sideLimit int) (parts, bool) {
	for at := min(sideLimit, len(text)); at > sideLimit-utf8.UTFMax; at-- {
		marker := leadingMarker.FindStringSubmatch(text[at:])
		if marker == nil {
			continue
		}
		omitted, _ := strconv.ParseInt(marker[1], 10, 64) // Any 18 digits fit.
		return parts{head: text[:at], omitted: omitted, tail: text[at+len(marker[0]):]}, true
	}
	return parts{}, false
}
