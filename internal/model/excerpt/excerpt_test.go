package excerpt

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestAppendKeepsBothEndsAndCountsOmittedBytes(t *testing.T) {
	const limit = 200
	random := rand.New(rand.NewPCG(1, 2))
	characters := []rune("ab\né語🙂")
	for range 300 {
		var whole, kept string
		for range random.IntN(12) {
			var more strings.Builder
			for range random.IntN(80) {
				more.WriteRune(characters[random.IntN(len(characters))])
			}
			whole += more.String()
			kept = Append(kept, more.String(), limit)
		}
		if len(whole) <= limit {
			require.Equal(t, whole, kept)
			continue
		}
		got, found := split(kept, SideLimit(limit))
		require.True(t, found, kept)
		require.LessOrEqual(t, len(kept), limit)
		require.True(t, utf8.ValidString(kept), kept)
		require.True(t, strings.HasPrefix(whole, got.head), kept)
		require.True(t, strings.HasSuffix(whole, got.tail), kept)
		require.Equal(t, len(whole), len(got.head)+int(got.omitted)+len(got.tail))
		require.Greater(t, min(len(got.head), len(got.tail)), SideLimit(limit)-utf8.UTFMax)
	}
}
