package lru_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/sys/lru"
)

func TestCacheDropsTheLeastRecentlyUsed(t *testing.T) {
	cache := lru.New[string, int](10)
	values := func() []int { return []int{cache.Get("a"), cache.Get("b"), cache.Get("c")} }
	cache.Put("a", 1, 4)
	cache.Put("b", 2, 4)
	require.Equal(t, 1, cache.Get("a"))
	cache.Put("c", 3, 4)
	require.Equal(t, []int{1, 0, 3}, values())

	cache.Put("c", 4, 6)
	require.Equal(t, []int{1, 0, 4}, values(), "a replaced value no longer counts")
	cache.Put("c", 5, 11)
	require.Equal(t, []int{1, 0, 0}, values(), "a value above the limit displaces only its key's old value")
}
