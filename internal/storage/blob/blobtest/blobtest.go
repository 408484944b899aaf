// Package blobtest is the conformance suite that every implementation of blob.Bucket must pass. Only tests import it.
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

// Run tests the bucket at a location, which must be empty.
func Run(t *testing.T, location string) {
	t.Helper()
	ctx := t.Context()
	bucket, err := blob.Open(ctx, location)
	require.NoError(t, err)

	// An empty bucket can be listed, read and deleted from.
	listed, err := bucket.List(ctx, "packs")
	require.NoError(t, err)
	require.Empty(t, listed)
	require.ErrorIs(t, bucket.Read(ctx, "packs/aa/absent", 0, make([]byte, 1)), blob.ErrNotFound)
	require.NoError(t, bucket.Delete(ctx, "packs/aa/absent"))

	// Concurrent writes all appear in their directory's listing. A name that only starts like the directory does not.
	large := bytes.Repeat([]byte("0123456789"), 2<<20)
	if testing.Short() {
		large = large[:1<<20]
	}
	require.NoError(t, bucket.Put(ctx, "packsaside", []byte("x")))
	want := map[string]int64{}
	var puts sync.WaitGroup
	for i, size := range []int{1, 10, 4096, len(large)} {
		name := fmt.Sprint("packs/aa/", i)
		want[name] = int64(size)
		puts.Go(func() { assert.NoError(t, bucket.Put(ctx, name, large[:size])) })
	}
	puts.Wait()
	listed, err = bucket.List(ctx, "packs")
	require.NoError(t, err)
	require.Equal(t, want, listed)

	// A read returns exactly the requested range, or fails.
	buffer := make([]byte, len(large))
	require.NoError(t, bucket.Read(ctx, "packs/aa/3", 0, buffer))
	require.True(t, bytes.Equal(large, buffer))
	require.NoError(t, bucket.Read(ctx, "packs/aa/1", 7, buffer[:3]))
	require.Equal(t, "789", string(buffer[:3]))
	for _, offset := range []int64{8, 10, 99} {
		require.ErrorIs(t, bucket.Read(ctx, "packs/aa/1", offset, buffer[:3]), blob.ErrNotFound, "offset %d", offset)
	}

	require.NoError(t, bucket.Delete(ctx, "packs/aa/1"))
	require.ErrorIs(t, bucket.Read(ctx, "packs/aa/1", 0, buffer[:1]), blob.ErrNotFound)
}
