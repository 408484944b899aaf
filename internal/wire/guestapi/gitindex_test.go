package guestapi_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// gitIndex returns an index of two entries, each of whose fields is filled with one letter.
func gitIndex(cached, mode, object string) []byte {
	entry := strings.Repeat(cached, 24) + strings.Repeat(mode, 4) + strings.Repeat(cached, 12) +
		strings.Repeat(object, 20) + "\x00\x02ab" + strings.Repeat("\x00", 8)
	return []byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x02" + entry + entry + strings.Repeat(cached, 20))
}

func TestOnlyTheCacheOfAGitIndexIsCleared(t *testing.T) {
	t.Parallel()
	index := gitIndex("a", "m", "o")
	require.Equal(t, gitIndex("\x00", "m", "o"), guestapi.ClearGitCache(index))
	for length := range index {
		require.Equal(t, slices.Clone(index[:length]), guestapi.ClearGitCache(index[:length]))
	}
}
