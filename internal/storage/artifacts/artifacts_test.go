package artifacts_test

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/artifacts"
	"github.com/paddock-run/paddock/internal/storage/blob"
)

var (
	clusterKey = bytes.Repeat([]byte{1}, 32)
	wrongKey   = bytes.Repeat([]byte{2}, 32)
)

// newHost returns the cache as seen by a host that knows nothing about the bucket yet.
func newHost(t *testing.T, bucketDir string, key []byte) *artifacts.Cache {
	t.Helper()
	bucket, err := blob.Open(t.Context(), bucketDir)
	require.NoError(t, err)
	cache, err := artifacts.New(bucket, key)
	require.NoError(t, err)
	return cache
}

func TestItemReachesAnotherHostAtomically(t *testing.T) {
	ctx := t.Context()
	bucket := t.TempDir()
	source := filepath.Join(t.TempDir(), "gvisor-1.2+x")
	target := filepath.Join(t.TempDir(), "gvisor-1.2+x")
	size, pieceCount := 9<<20, 2
	if testing.Short() {
		size, pieceCount = 100<<10, 1
	}
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)

	require.ErrorIs(t, newHost(t, bucket, clusterKey).Put(ctx, source), fs.ErrNotExist)
	require.NoError(t, os.Mkdir(source, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(source, "runsc"), content, 0o755))
	require.ErrorIs(t, newHost(t, bucket, clusterKey).Get(ctx, target), fs.ErrNotExist)
	require.NoError(t, newHost(t, bucket, clusterKey).Put(ctx, source))

	require.ErrorContains(t, newHost(t, bucket, wrongKey).Get(ctx, target), "damaged")
	require.NoError(t, newHost(t, bucket, clusterKey).Get(ctx, target))
	got, err := os.ReadFile(filepath.Join(target, "runsc"))
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
	info, err := os.Stat(filepath.Join(target, "runsc"))
	require.NoError(t, err)
	require.NotZero(t, info.Mode()&0o100, "the file is still executable")

	// Damage to the last piece leaves nothing at the target.
	require.NoError(t, os.RemoveAll(target))
	pieces, err := filepath.Glob(filepath.Join(bucket, "shelf/pieces/*/*"))
	require.NoError(t, err)
	require.Len(t, pieces, pieceCount)
	lastPath := pieces[len(pieces)-1]
	last, err := os.ReadFile(lastPath)
	require.NoError(t, err)
	last[len(last)/2]++
	require.NoError(t, os.WriteFile(lastPath, last, 0o600))
	require.ErrorContains(t, newHost(t, bucket, clusterKey).Get(ctx, target), "damaged")
	require.NoDirExists(t, target)
}

func TestVersion1StillOpens(t *testing.T) {
	target := filepath.Join(t.TempDir(), "item")
	require.NoError(t, newHost(t, "testdata/version1", clusterKey).Get(t.Context(), target))
	content, err := os.ReadFile(filepath.Join(target, "folder/file"))
	require.NoError(t, err)
	require.Equal(t, "on the shelf\n", string(content))
}
