package excerpt

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func TestAStreamKeepsBothEndsAndCountsTheRest(t *testing.T) {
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
		start, cut, end, found := split(kept, SideLimit(limit))
		require.True(t, found && len(kept) <= limit && utf8.ValidString(kept), kept)
		require.True(t, strings.HasPrefix(whole, start) && strings.HasSuffix(whole, end), kept)
		require.Equal(t, len(whole), len(start)+int(cut)+len(end))
		require.Greater(t, min(len(start), len(end)), SideLimit(limit)-4)
	}
}
