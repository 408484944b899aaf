package lifecycle_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// A fake guest cannot be reset, just as a guest of the first release cannot.
func TestALargeRewindFallsBackToWritingEveryFile(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	target := plane.Target(box.ID)
	for i := range 1000 {
		require.NoError(t, plane.Guest(box.ID).WriteFile(fmt.Sprint("/tmp/", i), "before"))
	}
	snap, err := plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{FilesOnly: true})
	require.NoError(t, err)
	require.NoError(t, plane.Guest(box.ID).WriteFile("/tmp/7", "after"))
	plane.Guest(box.ID).SetMemory("remembered")
	requireOneRunner := func() {
		t.Helper()
		runners, err := plane.Host.List(ctx)
		require.NoError(t, err)
		require.Len(t, runners, 1)
	}

	plane.Faults.FailNext(controltest.WriteFiles, controltest.Refused)
	_, err = plane.Lifecycle.Rewind(ctx, target, lifecycle.RewindRequest{Snapshot: snap.ID})
	require.Error(t, err)
	unchanged, err := plane.DB.Sandbox(ctx, box.Team, box.ID)
	require.NoError(t, err)
	require.Equal(t, sandbox.Running, unchanged.State)
	require.Equal(t, box.Runner, unchanged.Runner)
	require.False(t, plane.Guest(box.ID).Frozen())
	require.Equal(t, "after", plane.Run(box.ID, "cat /tmp/7"))
	requireOneRunner()

	rewound, err := plane.Lifecycle.Rewind(ctx, target, lifecycle.RewindRequest{Snapshot: snap.ID})
	require.NoError(t, err)
	require.Equal(t, "before", plane.Run(box.ID, "cat /tmp/7"))
	require.Empty(t, plane.Guest(box.ID).Memory())
	requireOneRunner()
	_, err = plane.Lifecycle.Rewind(ctx, target, lifecycle.RewindRequest{Snapshot: rewound.Undo})
	require.NoError(t, err)
	require.Equal(t, "remembered", plane.Guest(box.ID).Memory())
}
