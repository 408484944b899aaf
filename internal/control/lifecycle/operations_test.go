package lifecycle_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/network"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

func TestAnEditChangesOnlyWhatItNames(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	plane.Create(lifecycle.Request{Name: "taken"})
	box := plane.Create(lifecycle.Request{Labels: map[string]string{"keep": "1", "drop": "2"}, TTL: time.Hour})

	edited, err := plane.Lifecycle.Edit(t.Context(), plane.Caller, box.ID, lifecycle.Change{
		Name:   new("renamed"),
		Labels: map[string]*string{"drop": nil, "add": new("3")},
		Extend: time.Minute,
	})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"keep": "1", "add": "3"}, edited.Labels)
	require.WithinDuration(t, box.ExpiresAt.Add(time.Minute), get(t, plane, "renamed").ExpiresAt, 0)

	_, err = plane.Lifecycle.Edit(t.Context(), plane.Caller, box.ID, lifecycle.Change{Name: new("taken")})
	requireCode(t, errdefs.Conflict, err, `another sandbox is named "taken"`)
}

func TestANewRuleReachesTheGatewayEvenAfterAFailedPush(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		box := plane.Create(lifecycle.Request{})
		allow := func(host string) error {
			_, err := plane.Lifecycle.EditNetwork(t.Context(), plane.Target(box.ID), network.Change{Allow: []string{host}})
			return err
		}
		require.NoError(t, allow("first.example"))
		require.Contains(t, string(plane.Runner(box.ID).Egress()), "first.example")

		plane.Faults.FailAlways(controltest.Reconfigure)
		requireCode(t, errdefs.Unavailable, allow("second.example"), "the change is saved")
		plane.Faults.Disarm()
		time.Sleep(5 * time.Second)
		require.Contains(t, string(plane.Runner(box.ID).Egress()), "second.example")
	})
}

func TestALifetimeEndsInAPauseOrADeletion(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t)
		pausing := plane.Create(lifecycle.Request{TTL: time.Minute})
		deleting := plane.Create(lifecycle.Request{TTL: time.Minute, OnExpire: sandbox.ExpireDelete})
		extended := plane.Create(lifecycle.Request{TTL: time.Minute})
		resume := lifecycle.ResumeRequest{TTL: new(time.Hour), AtLeast: true}
		_, err := plane.Lifecycle.Resume(t.Context(), plane.Target(extended.ID), resume)
		require.NoError(t, err)

		time.Sleep(61 * time.Second)
		require.Equal(t, sandbox.Paused, get(t, plane, pausing.ID).State)
		require.Equal(t, sandbox.Running, get(t, plane, extended.ID).State)
		_, err = plane.Sandboxes.Get(t.Context(), plane.Caller, deleting.ID)
		requireCode(t, errdefs.SandboxNotFound, err, "when its lifetime ended")

		require.Equal(t, "awake\n", plane.Run(pausing.ID, "echo awake"))
		require.Zero(t, get(t, plane, pausing.ID).ExpiresAt, "a spent lifetime does not pause it again")
	})
}

func TestShutdownPausesEverythingOrNothing(t *testing.T) {
	t.Parallel()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	plane.Guest(box.ID).SetMemory("processes")

	plane.Faults.FailNext(controltest.PutPack, controltest.Refused)
	_, _, err := plane.Lifecycle.Shutdown(t.Context(), plane.Caller, false)
	require.ErrorContains(t, err, "cannot be paused")
	ephemeral := plane.Create(lifecycle.Request{Ephemeral: true})

	stopped, paused, err := plane.Lifecycle.Shutdown(t.Context(), plane.Caller, false)
	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{stopped, paused})
	_, _, err = plane.Lifecycle.Create(t.Context(), plane.Caller, lifecycle.Request{})
	requireCode(t, errdefs.Unavailable, err, "shutting down")

	plane.Restart()
	plane.Run(box.ID, "true")
	require.Equal(t, "processes", plane.Guest(box.ID).Memory())
	_, err = plane.Sandboxes.Get(t.Context(), plane.Caller, ephemeral.ID)
	requireCode(t, errdefs.SandboxNotFound, err, "was deleted")
}

func TestForksAndRewindsKeepFilesAndMemory(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane := controltest.New(t)
	box := plane.Create(lifecycle.Request{})
	target := plane.Target(box.ID)
	setState := func(state string) {
		plane.Run(box.ID, "echo -n "+state+" > state")
		plane.Guest(box.ID).SetMemory(state)
	}
	requireState := func(id, state string) {
		t.Helper()
		require.Equal(t, state, plane.Run(id, "cat state"))
		require.Equal(t, state, plane.Guest(id).Memory())
	}
	forkOne := func(req lifecycle.ForkRequest) string {
		children, err := plane.Lifecycle.Fork(ctx, target, req)
		require.NoError(t, err)
		return children[0].ID
	}

	setState("past")
	_, err := plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{Name: "past"})
	require.NoError(t, err)
	setState("present")
	requireState(forkOne(lifecycle.ForkRequest{}), "present")
	requireState(forkOne(lifecycle.ForkRequest{Snapshot: "past"}), "past")

	rewound, err := plane.Lifecycle.Rewind(ctx, target, lifecycle.RewindRequest{Snapshot: "past"})
	require.NoError(t, err)
	requireState(box.ID, "past")
	_, err = plane.Lifecycle.Rewind(ctx, target, lifecycle.RewindRequest{Snapshot: rewound.Undo})
	require.NoError(t, err)

	_, err = plane.Lifecycle.Pause(ctx, target)
	require.NoError(t, err)
	requireState(forkOne(lifecycle.ForkRequest{}), "present")
	_, err = plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{Name: "past"})
	requireCode(t, errdefs.Conflict, err, "another snapshot is named")
	_, err = plane.Lifecycle.Snapshot(ctx, target, lifecycle.SnapshotRequest{Name: "past", Replace: true})
	require.NoError(t, err)
	require.Equal(t, sandbox.Paused, get(t, plane, box.ID).State, "neither a fork nor a snapshot wakes it")
	requireState(plane.Create(lifecycle.Request{From: "past"}).ID, "present")
}
