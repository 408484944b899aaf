package sparse_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/sparse"
)

func TestACloneHasTheContentAndTheHoles(t *testing.T) {
	const size = 8 << 20
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		from := filepath.Join(t.TempDir(), "from")
		f, err := os.Create(from)
		require.NoError(t, err)
		require.NoError(t, f.Truncate(size))
		for range seed {
			offsets := []int64{0, size - 4, size, random.Int64N(size)}
			_, err := f.WriteAt([]byte("data"), offsets[random.IntN(len(offsets))])
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())

		require.NoError(t, sparse.CloneFile(from+".clone", from))

		want, err := os.ReadFile(from)
		require.NoError(t, err)
		got, err := os.ReadFile(from + ".clone")
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "seed %d", seed)
		var stat unix.Stat_t
		require.NoError(t, unix.Stat(from+".clone", &stat))
		require.Less(t, stat.Blocks*512, int64(size/8))
	}
}
