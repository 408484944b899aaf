package diskspace_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// Other programs use the same disk, so every size here is far from the threshold under test.
func TestAutomaticWorkStopsBeforeRequestedWork(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "not", "yet")
	level, err := diskspace.Reserve(0).Measure(missing)
	require.NoError(t, err)
	reserve := diskspace.Reserve(level.Free / 2)
	requested := t.Context()
	automatic := diskspace.Automatic(requested)
	eighths := func(n int64) int64 { return level.Free / 8 * n }

	require.NoError(t, reserve.Check(automatic, missing, eighths(3)))
	require.True(t, errdefs.Is(reserve.Check(automatic, missing, eighths(5)), errdefs.StorageFull))
	require.NoError(t, reserve.Check(requested, missing, eighths(5)))
	require.True(t, errdefs.Is(reserve.Check(requested, missing, eighths(7)), errdefs.StorageFull))
}

func TestAReserveLargerThanTheDiskBecomesATenth(t *testing.T) {
	level, err := diskspace.Reserve(1 << 60).Measure(t.TempDir())
	require.NoError(t, err)
	require.Equal(t, level.Size/10, level.Reserve)
}

func TestOnlyADeletionGetsMostOfTheBallast(t *testing.T) {
	name := filepath.Join(t.TempDir(), "ballast")
	size := func() int64 {
		info, err := os.Stat(name)
		require.NoError(t, err)
		return info.Size()
	}
	ballast, err := diskspace.OpenBallast(name)
	require.NoError(t, err)
	full := size()
	step := full / 16
	drain := func() (steps int) {
		for ballast.Release(step) {
			steps++
		}
		return steps
	}
	require.Equal(t, 4, drain())
	done := ballast.Reclaiming()
	require.Equal(t, 11, drain())
	require.Equal(t, step, size())
	done()
	ballast.Refill()
	require.Equal(t, full, size())

	require.True(t, ballast.Release(step))
	require.NoError(t, ballast.Close())
	ballast, err = diskspace.OpenBallast(name)
	require.NoError(t, err)
	require.Equal(t, full, size())
	require.NoError(t, ballast.Close())
}
