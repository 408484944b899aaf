package weakcache_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/sys/weakcache"
)

func TestAValueIsSharedOnlyWhileItIsInUse(t *testing.T) {
	var cache weakcache.Cache[[1024]byte]
	loads := 0
	get := func(key string) *[1024]byte {
		value, err := cache.Get(t.Context(), key, func() (*[1024]byte, error) {
			loads++
			return new([1024]byte), nil
		})
		require.NoError(t, err)
		return value
	}
	_, err := cache.Get(t.Context(), "a", func() (*[1024]byte, error) { return nil, io.EOF })
	require.ErrorIs(t, err, io.EOF)

	first := get("a")
	runtime.GC()
	require.NotSame(t, first, get("b"))
	require.Same(t, first, get("a"))
	require.Equal(t, 2, loads)

	runtime.GC()
	get("a")
	require.Equal(t, 3, loads)
}
