package supervisor_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// simulate runs a test on a fake clock, with one running sandbox. current reads that sandbox's record.
func simulate(
	t *testing.T, req lifecycle.Request, test func(*testing.T, *controltest.Plane, func() *sandbox.Sandbox),
) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t, controltest.WithConfig(func(c *control.Config) {
			schedule, err := snapshot.ParseSchedule(snapshot.DefaultSchedule)
			require.NoError(t, err)
			c.Snapshots.Schedule = schedule
		}))
		id := plane.Create(req).ID
		test(t, plane, func() *sandbox.Sandbox {
			synctest.Wait()
			box, err := plane.Sandboxes.LoadWithDeleted(t.Context(), plane.Caller.Team, id)
			require.NoError(t, err)
			return box
		})
	})
}

func TestAnIdleSandboxPausesOnceNothingKeepsItAlive(t *testing.T) {
	req := lifecycle.Request{Idle: new(time.Minute)}
	simulate(t, req, func(t *testing.T, plane *controltest.Plane, current func() *sandbox.Sandbox) {
		release := plane.Guests.KeepAlive(t.Context(), current())
		time.Sleep(3 * time.Minute)
		require.Equal(t, sandbox.Running, current().State)

		release()
		time.Sleep(45 * time.Second)
		require.Equal(t, sandbox.Running, current().State, "the idle time counts from the release")
		time.Sleep(time.Minute)
		require.Equal(t, sandbox.Paused, current().State)
	})
}

func TestAnIdleEphemeralSandboxIsDeleted(t *testing.T) {
	req := lifecycle.Request{Idle: new(time.Minute), Ephemeral: true}
	simulate(t, req, func(t *testing.T, _ *controltest.Plane, current func() *sandbox.Sandbox) {
		time.Sleep(2 * time.Minute)
		require.True(t, current().Deleted())
	})
}

func TestACrashGoesBackToTheLastPeriodicSnapshot(t *testing.T) {
	simulate(t, lifecycle.Request{}, func(t *testing.T, plane *controltest.Plane, current func() *sandbox.Sandbox) {
		id := current().ID
		plane.Run(id, "echo saved > file")
		time.Sleep(90 * time.Second)
		plane.Run(id, "echo lost > file")

		plane.Runner(id).Kill()
		time.Sleep(time.Second)
		require.Equal(t, sandbox.Running, current().State)
		require.Equal(t, sandbox.Crashed, current().Recovery.Reason)
		require.Equal(t, "saved\n", plane.Run(id, "cat file"))
	})
}

func TestACrashLoopEndsInFailure(t *testing.T) {
	simulate(t, lifecycle.Request{}, func(t *testing.T, plane *controltest.Plane, current func() *sandbox.Sandbox) {
		crashes := 0
		for ; current().State == sandbox.Running && crashes < 10; crashes++ {
			plane.Runner(current().ID).Kill()
			time.Sleep(time.Second)
		}
		require.Equal(t, sandbox.Failed, current().State)
		require.Equal(t, 6, crashes)
	})
}

func TestFailingSnapshotsShowInTheRecordUntilOneWorks(t *testing.T) {
	simulate(t, lifecycle.Request{}, func(t *testing.T, plane *controltest.Plane, current func() *sandbox.Sandbox) {
		plane.Run(current().ID, "echo new > file")
		plane.Faults.FailAlways(controltest.PutPack)
		time.Sleep(90 * time.Second)
		require.Contains(t, current().SnapshotError, "the storage cannot be used")
		require.Empty(t, current().Head)

		plane.Faults.Disarm()
		time.Sleep(90 * time.Second)
		require.Empty(t, current().SnapshotError)
		require.NotEmpty(t, current().Head)
	})
}

func TestTheNextServerNoticesADeathThatCameWhileNoneRan(t *testing.T) {
	simulate(t, lifecycle.Request{}, func(t *testing.T, plane *controltest.Plane, current func() *sandbox.Sandbox) {
		before := current()
		plane.Restart()
		require.Equal(t, before.Runner, current().Runner, "a runner outlives its server")

		runner := plane.Runner(before.ID)
		plane.Stop()
		runner.Kill()
		plane.Start()
		time.Sleep(time.Second)
		require.Equal(t, sandbox.Running, current().State)
		require.Equal(t, before.Epoch+1, current().Epoch)
	})
}
