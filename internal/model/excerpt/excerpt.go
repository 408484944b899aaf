// Package excerpt shortens long output to its start and its end, with a line between them that says how much is
// missing. The start says what ran, and the end usually has the error or the answer.
package excerpt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const markFormat = "\n[paddock: %d bytes cut]\n"

// markRoom is enough for a mark with any count.
const markRoom = 48

var markAtStart = regexp.MustCompile(`^\n\[paddock: (\d{1,18}) bytes cut\]\n`)

// SideLimit is how many bytes each end may have in an excerpt of up to limit bytes.
func SideLimit(limit int) int { return (limit - markRoom) / 2 }

// Join puts the mark between the two ends of a text, from which cut bytes are missing.
func Join(start string, cut int64, end string) string {
	return start + fmt.Sprintf(markFormat, cut) + end
}

// Append returns a UTF-8 text of up to limit bytes: all of kept and more if they fit, and otherwise an excerpt.
// kept is empty, or what an earlier call with that limit returned. So a stream can be kept with no other state.
func Append(kept, more string, limit int) string {
	half := SideLimit(limit)
	start, cut, end, wasCut := split(kept, half)
	if !wasCut {
		whole := kept + more
		if len(whole) <= limit {
			return whole
		}
		start = strings.ToValidUTF8(whole[:half], "")
		end = whole[len(start):]
		more = ""
	}
	end += more
	last := strings.ToValidUTF8(end[max(len(end)-half, 0):], "")
	return Join(start, cut+int64(len(end)-len(last)), last)
}

// split finds the mark of an excerpt, which follows the last whole character of its first half.
func split(text string, half int) (start string, cut int64, end string, found bool) {
	const longestCharacter = 4
	for at := min(half, len(text)); at > half-longestCharacter; at-- {
		if mark := markAtStart.FindStringSubmatch(text[at:]); mark != nil {
			cut, _ = strconv.ParseInt(mark[1], 10, 64) // 18 digits fit
			return text[:at], cut, text[at+len(mark[0]):], true
		}
	}
	return "", 0, "", false
}
