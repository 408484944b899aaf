package lifecycle_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
)

func TestARestoreUsesASpareRunnerUnlessThatHasDied(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		plane := controltest.New(t, controltest.WithConfig(func(config *control.Config) {
			config.PoolSize = 1
			config.PoolMax = 1
		}))
		parent := plane.Create(lifecycle.Request{Idle: new(time.Duration(0))})
		plane.Guest(parent.ID).SetMemory("remembered")
		runners := func() []string {
			time.Sleep(time.Second)
			ids, err := plane.Host.List(ctx)
			require.NoError(t, err)
			return ids
		}
		// fork returns the child's runner, and the spare that is started afterwards.
		fork := func() (used, spare string) {
			before := runners()
			children, err := plane.Lifecycle.Fork(ctx, plane.Target(parent.ID), lifecycle.ForkRequest{})
			require.NoError(t, err)
			require.Equal(t, "remembered", plane.Guest(children[0].ID).Memory())
			used = children[0].Runner
			added := slices.DeleteFunc(runners(), func(id string) bool { return id == used || slices.Contains(before, id) })
			require.Len(t, added, 1)
			return used, added[0]
		}

		_, spare := fork()
		used, next := fork()
		require.Equal(t, spare, used)
		plane.Host.Runner(next).Kill()
		used, last := fork()
		require.NotEqual(t, next, used)
		require.NotContains(t, runners(), next)

		time.Sleep(2 * time.Hour)
		require.NotContains(t, runners(), last, "a spare that nobody needs is given up")
	})
}
