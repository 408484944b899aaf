package snapshots_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func fork(t *testing.T, plane *controltest.Plane, id string) *sandbox.Sandbox {
	t.Helper()
	children, err := plane.Lifecycle.Fork(t.Context(), plane.Target(id), lifecycle.ForkRequest{})
	require.NoError(t, err)
	return children[0]
}

func reload(t *testing.T, plane *controltest.Plane, id string) *sandbox.Sandbox {
	t.Helper()
	box, err := plane.DB.Sandbox(t.Context(), plane.Caller.Team, id)
	require.NoError(t, err)
	return box
}

// forkChain forks a sandbox, that fork, and the second fork, while the store takes nothing.
func forkChain(t *testing.T, plane *controltest.Plane, id string) []*sandbox.Sandbox {
	t.Helper()
	plane.Faults.FailAlways(controltest.PutPack)
	var chain []*sandbox.Sandbox
	for _, content := range []string{"first", "second", "third"} {
		require.NoError(t, plane.Guest(id).WriteFile("/tmp/file", content))
		chain = append(chain, fork(t, plane, id))
		id = chain[len(chain)-1].ID
	}
	time.Sleep(time.Second)
	plane.Faults.Disarm()
	for _, child := range chain {
		require.True(t, reload(t, plane, child.ID).HeadPending)
	}
	return chain
}

func TestForksDoNotWaitForTheStoreAndAreStoredInOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		parent := plane.Create(lifecycle.Request{})
		chain := forkChain(t, plane, parent.ID)
		require.Equal(t, chain[0].Origin, reload(t, plane, parent.ID).Head)

		last := plane.Create(lifecycle.Request{From: chain[2].Origin})
		require.Equal(t, "third", plane.Run(last.ID, "cat /tmp/file"))
		pending, err := plane.DB.PendingSnapshots(t.Context())
		require.NoError(t, err)
		require.Empty(t, pending, "the last snapshot needs the earlier ones")
	})
}

func TestALostCaptureTakesTheLaterPendingSnapshotsWithIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		plane := controltest.New(t)
		chain := forkChain(t, plane, plane.Create(lifecycle.Request{}).ID)
		require.NoError(t, os.RemoveAll(filepath.Join(plane.Host.CaptureDir(), chain[1].Origin)))
		require.NoError(t, plane.Snapshots.FinalizeAll(ctx, ""))

		for _, child := range chain {
			child = reload(t, plane, child.ID)
			require.Equal(t, chain[0].Origin, child.Head)
			require.Equal(t, chain[0].Origin, child.Origin)
			require.False(t, child.HeadPending)
		}
		_, err := plane.Snapshots.Find(ctx, plane.Caller.Team, chain[2].Origin)
		require.True(t, errdefs.Is(err, errdefs.SnapshotNotFound), err)
		require.NoDirExists(t, filepath.Join(plane.Host.CaptureDir(), chain[2].Origin))

		saved := plane.Create(lifecycle.Request{From: takeSnapshot(t, plane, chain[2].ID, "").ID})
		require.Equal(t, "third", plane.Run(saved.ID, "cat /tmp/file"), "the running sandbox has lost nothing")
	})
}

// awaitPendingCheckpoint gives a sandbox a process, and returns once its automatic checkpoint waits for the store.
func awaitPendingCheckpoint(t *testing.T) (plane *controltest.Plane, box *sandbox.Sandbox) {
	t.Helper()
	plane = controltest.New(t, controltest.WithConfig(func(config *control.Config) {
		config.Snapshots.CheckpointEvery = time.Minute
	}))
	box = plane.Create(lifecycle.Request{})
	plane.Guest(box.ID).SetMemory("remembered")
	plane.Run(box.ID, "echo written > /tmp/file")
	plane.Faults.FailAlways(controltest.PutPack)
	time.Sleep(61 * time.Second)
	box = reload(t, plane, box.ID)
	require.True(t, box.HeadPending)
	return plane, box
}

func TestNoForkWaitsForAnAutomaticCheckpoint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane, box := awaitPendingCheckpoint(t)
		fork(t, plane, box.ID)
		plane.Guest(box.ID).SetMemory("later")
		plane.Restart()

		_, err := plane.Lifecycle.Rewind(t.Context(), plane.Target(box.ID), lifecycle.RewindRequest{Snapshot: box.Head})
		require.NoError(t, err)
		require.Equal(t, "remembered", plane.Guest(box.ID).Memory())
	})
}

func TestAPendingCheckpointThatLosesItsMemoryKeepsItsFiles(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane, box := awaitPendingCheckpoint(t)
		require.NoError(t, os.RemoveAll(filepath.Join(plane.Host.CaptureDir(), box.Head, runner.CheckpointDir)))
		plane.Faults.Disarm()
		require.NoError(t, plane.Snapshots.FinalizeAll(t.Context(), ""))

		copied := plane.Create(lifecycle.Request{From: box.Head})
		require.Equal(t, "written\n", plane.Run(copied.ID, "cat /tmp/file"))
		require.Empty(t, plane.Guest(copied.ID).Memory())
		require.Nil(t, copied.Recovery, "the snapshot no longer claims to have memory")
	})
}

func TestAFailingStoreShowsEvenIfCheckpointsArePending(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane, box := awaitPendingCheckpoint(t)
		for range 3 {
			plane.Run(box.ID, "true")
			time.Sleep(time.Minute)
		}
		require.NotEmpty(t, reload(t, plane, box.ID).SnapshotError)
		pending, err := plane.DB.PendingSnapshots(t.Context())
		require.NoError(t, err)
		require.Len(t, pending, 1)
	})
}
