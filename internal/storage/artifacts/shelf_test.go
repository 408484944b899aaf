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

func open(t *testing.T, dir string, key byte) *artifacts.Cache {
	t.Helper()
	bucket, err := blob.Open(t.Context(), dir)
	require.NoError(t, err)
	s, err := artifacts.New(bucket, bytes.Repeat([]byte{key}, 32))
	require.NoError(t, err)
	return s
}

func TestAnItemReachesAnotherHostWholeOrNotAtAll(t *testing.T) {
	bucket := t.TempDir()
	here := filepath.Join(t.TempDir(), "gvisor-1.2+x")
	there := filepath.Join(t.TempDir(), "gvisor-1.2+x")
	content := make([]byte, 9<<20) // more than a piece
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	require.ErrorIs(t, open(t, bucket, 1).Put(t.Context(), here), fs.ErrNotExist)
	require.NoError(t, os.Mkdir(here, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(here, "runsc"), content, 0o755))
	require.ErrorIs(t, open(t, bucket, 1).Get(t.Context(), there), fs.ErrNotExist)
	require.NoError(t, open(t, bucket, 1).Put(t.Context(), here))

	require.ErrorContains(t, open(t, bucket, 2).Get(t.Context(), there), "damaged")
	require.NoError(t, open(t, bucket, 1).Get(t.Context(), there))
	got, err := os.ReadFile(filepath.Join(there, "runsc"))
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got))
	info, err := os.Stat(filepath.Join(there, "runsc"))
	require.NoError(t, err)
	require.NotZero(t, info.Mode()&0o100)

	require.NoError(t, os.RemoveAll(there))
	pieces, err := filepath.Glob(filepath.Join(bucket, "shelf/pieces/*/*"))
	require.NoError(t, err)
	require.Len(t, pieces, 2)
	last, err := os.ReadFile(pieces[1])
	require.NoError(t, err)
	last[len(last)/2]++
	require.NoError(t, os.WriteFile(pieces[1], last, 0o600))
	require.ErrorContains(t, open(t, bucket, 1).Get(t.Context(), there), "damaged")
	require.NoDirExists(t, there)
}

func TestVersion1StillOpens(t *testing.T) {
	got := filepath.Join(t.TempDir(), "item")
	require.NoError(t, open(t, "testdata/version1", 1).Get(t.Context(), got))
	content, err := os.ReadFile(filepath.Join(got, "folder/file"))
	require.NoError(t, err)
	require.Equal(t, "on the shelf\n", string(content))
}
