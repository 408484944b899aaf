package workgroup_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/sys/workgroup"
)

func TestWaitOutlastsTheLifetimeAndAllWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lifetime, stop := context.WithCancel(t.Context())
		group := workgroup.New(lifetime)
		var waited atomic.Bool
		go func() {
			group.Wait()
			waited.Store(true)
		}()
		requireWaited := func(want bool) {
			t.Helper()
			synctest.Wait()
			require.Equal(t, want, waited.Load())
		}
		requireWaited(false)

		require.True(t, group.Begin())
		stop()
		require.False(t, group.Begin())
		requireWaited(false)

		cleanedUp := make(chan struct{})
		group.Go(func() { <-cleanedUp })
		group.End()
		requireWaited(false)

		close(cleanedUp)
		requireWaited(true)
	})
}
