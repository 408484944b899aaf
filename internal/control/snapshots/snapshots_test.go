package snapshots_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

func takeSnapshot(t *testing.T, plane *controltest.Plane, id, name string) *sandbox.Snapshot {
	t.Helper()
	snap, err := plane.Lifecycle.Snapshot(t.Context(), plane.Target(id), lifecycle.SnapshotRequest{Name: name})
	require.NoError(t, err)
	return snap
}

func TestDataIsFreedOnlyWhenNothingDependsOnIt(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane := controltest.New(t)
	storedBytes := func() int64 {
		_, err := plane.Snapshots.Collect(ctx, plane.Caller)
		require.NoError(t, err)
		status, err := plane.Snapshots.Status(ctx, plane.Caller)
		require.NoError(t, err)
		return status.Team.Bytes
	}
	first := plane.Create(lifecycle.Request{Name: "first"})
	plane.Run(first.ID, "echo content > file")
	snap := takeSnapshot(t, plane, first.ID, "saved")
	filter := database.SnapshotFilter{Sandbox: "first"}
	listed, err := plane.Snapshots.List(ctx, plane.Caller, filter, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Len(t, listed, 1)

	second := plane.Create(lifecycle.Request{From: "saved"})
	require.NoError(t, plane.Lifecycle.Delete(ctx, plane.Caller, first.ID))
	require.NoError(t, plane.Snapshots.Delete(ctx, plane.Caller, "saved"))
	_, err = plane.Snapshots.Get(ctx, plane.Caller, snap.ID)
	require.True(t, errdefs.Is(err, errdefs.SnapshotNotFound), err)
	require.Positive(t, storedBytes())

	_, err = plane.Lifecycle.Rewind(ctx, plane.Target(second.ID), lifecycle.RewindRequest{Snapshot: snap.ID})
	require.NoError(t, err, "a sandbox can always go back to its own start")
	require.NoError(t, plane.Lifecycle.Delete(ctx, plane.Caller, second.ID))
	require.Zero(t, storedBytes())
}

func TestACheckNamesTheSnapshotThatLostItsData(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	snap := takeSnapshot(t, plane, plane.Create(lifecycle.Request{}).ID, "")
	report, err := plane.Snapshots.Check(t.Context(), plane.Caller, false)
	require.NoError(t, err)
	require.Equal(t, 1, report.Snapshots)
	require.Empty(t, report.Problems)

	packs := filepath.Join(plane.Home, "store", "packs")
	require.DirExists(t, packs)
	require.NoError(t, os.RemoveAll(packs))
	report, err = plane.Snapshots.Check(t.Context(), plane.Caller, true)
	require.NoError(t, err)
	namesIt := func(problem snapshots.Problem) bool { return problem.Snapshot == snap.ID }
	require.True(t, slices.ContainsFunc(report.Problems, namesIt), report.Problems)
}

func TestAForksSnapshotIsStoredLaterOrAbandoned(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		plane := controltest.New(t)
		parent := plane.Target(plane.Create(lifecycle.Request{}).ID)
		forkAndWait := func(meanwhile func(pending string)) (*sandbox.Snapshot, error) {
			children, err := plane.Lifecycle.Fork(ctx, parent, lifecycle.ForkRequest{})
			require.NoError(t, err)
			require.True(t, children[0].HeadPending)
			meanwhile(children[0].Head)
			time.Sleep(time.Second)
			return plane.Snapshots.Find(ctx, plane.Caller.Team, children[0].Head)
		}

		snap, err := forkAndWait(func(string) {})
		require.NoError(t, err)
		require.False(t, snap.Pending)

		_, err = forkAndWait(func(pending string) {
			synctest.Wait()
			require.NoError(t, os.RemoveAll(filepath.Join(plane.Host.CaptureDir(), pending)))
		})
		require.True(t, errdefs.Is(err, errdefs.SnapshotNotFound), err)
	})
}
