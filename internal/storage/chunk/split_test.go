package chunk_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/chunk"
)

func TestBoundariesDoNotDependOnWriteSizes(t *testing.T) {
	t.Parallel()
	data := make([]byte, 3<<20)
	if testing.Short() {
		data = data[:768<<10]
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	random := rand.New(rand.NewPCG(1, 1))

	// All the streams go through one Splitter, which shows that Flush resets it.
	var sizes []int
	var joined []byte
	splitter := chunk.NewSplitter(func(content []byte) error {
		sizes = append(sizes, len(content))
		joined = append(joined, content...)
		return nil
	})
	split := func(maxWrite int) []int {
		sizes, joined = nil, nil
		for rest := data; len(rest) > 0; {
			n, err := splitter.Write(rest[:min(len(rest), 1+random.IntN(maxWrite))])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, splitter.Flush())
		require.True(t, bytes.Equal(data, joined))
		return sizes
	}

	want := split(len(data))
	require.Greater(t, len(want), len(data)/(256<<10), "the content sets boundaries, and not only the maximum size")
	require.Equal(t, want, split(100))
	require.Equal(t, want, split(100_000))
}
