package batches

import (
	"encoding/json"
	"math"
	"regexp"
	"strings"
)

// maxScore limits the magnitude of a score, so that no sum of scores can overflow.
const maxScore = 1e15

var scoreLine = regexp.MustCompile(`(?i)^score\s*[:=]\s*([-+.\de]+)$`)

// parseScore reads a score from the last line of a check's output, which is either like "score: 0.5" or a JSON object
// with a field "score". A bare number does not count, because many checks print numbers that are not scores.
func parseScore(stdout string) (score float64, ok bool) {
	stdout = strings.TrimSpace(stdout)
	lastLine := strings.TrimSpace(stdout[strings.LastIndexByte(stdout, '\n')+1:])

	var object struct{ Score json.Number }
	if match := scoreLine.FindStringSubmatch(lastLine); match != nil {
		object.Score = json.Number(match[1])
	} else if json.Unmarshal([]byte(lastLine), &object) != nil {
		return 0, false
	}
	score, err := object.Score.Float64()
	return score, err == nil && math.Abs(score) < maxScore
}
