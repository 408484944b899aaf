package batches

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseScoreReadsOnlyALabelledLastLine(t *testing.T) {
	for stdout, want := range map[string]float64{
		"score: 0.5\n":                         0.5,
		"ok\r\nSCORE = .25\r\n\r\n":            0.25,
		"score=-3":                             -3,
		`{"score": 1e-3}`:                      0.001,
		`{"why": "a, b", "score": 87, "n": 2}`: 87,
	} {
		score, given := parseScore(stdout)
		require.True(t, given, stdout)
		require.InDelta(t, want, score, 1e-12)
	}
	for _, stdout := range []string{
		"", "0", "score: 0.5\nok", "score: 0,5", "score: 3/4", "score: NaN", "underscore: 1",
		`{"score": "high"}`, `{"parts": {"a": 1, "score": 2}}`,
	} {
		_, given := parseScore(stdout)
		require.False(t, given, stdout)
	}
}
