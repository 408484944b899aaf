package keylock

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Map
		unlock, err := locks.Lock(t.Context(), "a")
		require.NoError(t, err)

		var served []int
		for i := range 3 {
			go func() {
				unlock, err := locks.Lock(t.Context(), "a")
				if assert.NoError(t, err) {
					served = append(served, i)
					unlock()
				}
			}()
			synctest.Wait()
		}
		assert.Empty(t, served)

		unlock()
		synctest.Wait()
		assert.Equal(t, []int{0, 1, 2}, served)
		assert.Empty(t, locks.entries)
	})
}

func TestTryLock(t *testing.T) {
	var locks Map
	unlockA, ok := locks.TryLock("a")
	require.True(t, ok)
	assert.True(t, locks.Locked("a"))

	_, ok = locks.TryLock("a")
	assert.False(t, ok)

	unlockB, ok := locks.TryLock("b")
	require.True(t, ok, "keys are independent")

	unlockA()
	unlockB()
	assert.False(t, locks.Locked("a"))
	assert.Empty(t, locks.entries)
}

func TestSecondUnlockLeavesTheNextHolderAlone(t *testing.T) {
	var locks Map
	unlock, _ := locks.TryLock("a")
	unlock()

	_, ok := locks.TryLock("a")
	require.True(t, ok)

	unlock()
	assert.True(t, locks.Locked("a"))
}

func TestCancellationEndsOnlyAWait(t *testing.T) {
	var locks Map
	cause := errors.New("the caller left")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(cause)

	unlock, err := locks.Lock(ctx, "a")
	require.NoError(t, err, "a free lock needs no wait")

	_, err = locks.Lock(ctx, "a")
	require.ErrorIs(t, err, cause)

	unlock()
	assert.Empty(t, locks.entries)
}
