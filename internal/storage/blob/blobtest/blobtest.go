// Package blobtest is the suite that every bucket passes.
package blobtest

import (
	"bytes"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/blob"
)

// Run runs the suite on an empty bucket.
func Run(t *testing.T, location string) {
	t.Helper()
	ctx := t.Context()
	b, err := blob.Open(ctx, location)
	require.NoError(t, err)
	listed, err := b.List(ctx, "packs")
	require.NoError(t, err)
	require.Empty(t, listed)
	require.ErrorIs(t, b.Read(ctx, "packs/aa/absent", 0, make([]byte, 1)), blob.ErrNotFound)
	require.NoError(t, b.Delete(ctx, "packs/aa/absent"))

	large := bytes.Repeat([]byte("0123456789"), 2<<20)
	want := map[string]int64{}
	require.NoError(t, b.Put(ctx, "packsaside", []byte("x")))
	var puts sync.WaitGroup
	for i, size := range []int{1, 10, 4096, len(large)} {
		name := fmt.Sprint("packs/aa/", i)
		want[name] = int64(size)
		puts.Go(func() { assert.NoError(t, b.Put(ctx, name, large[:size])) })
	}
	puts.Wait()
	listed, err = b.List(ctx, "packs")
	require.NoError(t, err)
	require.Equal(t, want, listed)

	whole := make([]byte, len(large))
	require.NoError(t, b.Read(ctx, "packs/aa/3", 0, whole))
	require.True(t, bytes.Equal(large, whole))
	require.NoError(t, b.Read(ctx, "packs/aa/1", 7, whole[:3]))
	require.Equal(t, "789", string(whole[:3]))
	for _, offset := range []int64{8, 10, 99} {
		require.ErrorIs(t, b.Read(ctx, "packs/aa/1", offset, whole[:3]), blob.ErrNotFound, "from %d", offset)
	}
	require.NoError(t, b.Delete(ctx, "packs/aa/1"))
	require.ErrorIs(t, b.Read(ctx, "packs/aa/1", 0, whole[:1]), blob.ErrNotFound)
}
