package lifecycle_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

type stepsFixture struct {
	*controltest.Plane

	t   *testing.T
	box string
}

// withSteps runs a test under a fake clock, so the background collects nothing until the test sleeps.
func withSteps(t *testing.T, test func(*testing.T, *stepsFixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t, controltest.WithSteps())
		test(t, &stepsFixture{Plane: plane, t: t, box: plane.Create(lifecycle.Request{}).ID})
	})
}

// in returns the fixture for another sandbox.
func (f *stepsFixture) in(box string) *stepsFixture {
	return &stepsFixture{Plane: f.Plane, t: f.t, box: box}
}

// run runs a script to its end, and returns the command's ID.
func (f *stepsFixture) run(script string) string {
	time.Sleep(time.Millisecond) // the fake clock does not move by itself
	result, err := f.Commands.Start(f.t.Context(), f.Target(f.box), &guestpb.StartRequest{Script: script}, true, 1024)
	require.NoError(f.t, err)
	require.Zero(f.t, result.GetCommand().GetExit().GetCode(), string(result.GetStderr()))
	time.Sleep(time.Millisecond)
	return result.GetCommand().GetId()
}

func (f *stepsFixture) write(name string) {
	require.NoError(f.t, f.Guest(f.box).WriteFile("/tmp/"+name, name))
}

// begin starts a step without a call to the server.
func (f *stepsFixture) begin(text string) (id string, end func()) {
	id = ids.New(ids.Command)
	return id, f.Guest(f.box).BeginStep(&guestpb.Step{Id: id, Kind: "terminal", Text: text}).End
}

func (f *stepsFixture) steps() []*sandbox.Step {
	_, steps, err := f.Lifecycle.Steps(f.t.Context(), f.Target(f.box), "", 10_000)
	require.NoError(f.t, err)
	slices.Reverse(steps)
	return steps
}

// changed returns the names of the files in /tmp that a step changed.
func (f *stepsFixture) changed(id string) string {
	found, err := f.Lifecycle.FindStep(f.t.Context(), f.Target(f.box), id)
	require.NoError(f.t, err)
	changes, err := f.History.Between(f.t.Context(), found.Box, found.From, found.To, history.Query{Limit: 10_000})
	require.NoError(f.t, err)
	var names []string
	for _, change := range changes.Items {
		if change.After == nil {
			names = append(names, "-"+strings.TrimPrefix(string(change.Before.GetPath()), "/tmp/"))
		} else {
			names = append(names, strings.TrimPrefix(string(change.After.GetPath()), "/tmp/"))
		}
	}
	return strings.Join(names, " ")
}

// history returns what each step changed, oldest first.
func (f *stepsFixture) history() []string {
	var changes []string
	for _, step := range f.steps() {
		changes = append(changes, f.changed(step.ID))
	}
	return changes
}

func (f *stepsFixture) stored() []*sandbox.Snapshot {
	filter := database.SnapshotFilter{Sandbox: f.box}
	snaps, err := f.Snapshots.List(f.t.Context(), f.Caller, filter, database.Page{Limit: 10_000})
	require.NoError(f.t, err)
	return snaps
}

func (f *stepsFixture) requireNoStep(id string, code errdefs.Code, text string) {
	f.t.Helper()
	_, err := f.Lifecycle.FindStep(f.t.Context(), f.Target(f.box), id)
	require.True(f.t, errdefs.Is(err, code), err)
	require.ErrorContains(f.t, err, text)
}

func TestOnlyStepsThatChangeFilesAreStored(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		idle := f.run("true")
		time.Sleep(time.Second)
		require.Empty(t, f.stored())

		f.run("touch /tmp/a")
		f.write("background")
		f.run("rm /tmp/a")
		f.run("true")
		time.Sleep(time.Second)
		var reasons []sandbox.Reason
		for _, snap := range f.stored() { // nothing has asked for them, so the background has stored them
			reasons = append(reasons, snap.Reason)
		}
		require.Equal(t, []sandbox.Reason{"before-step", "after-step", "before-step", "after-step"}, reasons)
		require.Equal(t, []string{"a", "-a"}, f.history())
		require.Empty(t, f.changed(idle))

		query := auditlog.Query{Sandbox: f.box, Types: []string{"snapshot.create"}}
		events, err := f.Log.List(t.Context(), f.Caller, query, 10)
		require.NoError(t, err)
		require.Empty(t, events, "a step's snapshot would only repeat the step's own events")
	})
}

func TestAListOfSnapshotsCanIncludeTheLatestStep(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		require.Empty(t, f.stored())
		f.Lifecycle.CatchUpOnSteps(t.Context(), f.Target(f.box))
		require.Len(t, f.stored(), 2)
	})
}

func TestStepsOverlapOnlyIfFilesChangedWhileBothRan(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		long, endLong := f.begin("long")
		f.write("a")
		f.run("true")
		short := f.run("touch /tmp/b")
		f.requireNoStep(long, errdefs.Conflict, "still running")
		endLong()

		steps := f.steps()
		require.Len(t, steps, 2)
		require.Equal(t, []string{long}, steps[0].Overlapped)
		require.Equal(t, []string{short}, steps[1].Overlapped)
		require.Equal(t, []string{"b", "a b"}, f.history())
	})
}

func TestAStepKeepsItsChangesThroughASnapshot(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		id, end := f.begin("long")
		f.write("a")
		_, err := f.Lifecycle.Snapshot(t.Context(), f.Target(f.box), lifecycle.SnapshotRequest{})
		require.NoError(t, err)
		time.Sleep(time.Second)
		end()
		require.Equal(t, "a", f.changed(id))
		require.False(t, f.steps()[0].Merged)
	})
}

func TestStepsFollowTheTimelineThroughForksRewindsAndPauses(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		children, err := f.Lifecycle.Fork(t.Context(), f.Target(f.box), lifecycle.ForkRequest{})
		require.NoError(t, err)
		child := f.in(children[0].ID)
		abandoned := f.run("touch /tmp/b")
		child.run("touch /tmp/c")
		require.Equal(t, []string{"a", "c"}, child.history())
		require.Equal(t, f.box, child.steps()[0].Sandbox)
		child.requireNoStep(abandoned, errdefs.CommandNotFound, "no step")

		_, err = f.Lifecycle.Rewind(t.Context(), f.Target(f.box), lifecycle.RewindRequest{Snapshot: f.steps()[1].Before})
		require.NoError(t, err)
		f.run("touch /tmp/d")
		paused, err := f.Lifecycle.Pause(t.Context(), f.Target(f.box))
		require.NoError(t, err)
		require.Equal(t, []string{"a", "d"}, f.history())
		f.requireNoStep(abandoned, errdefs.CommandNotFound, "rewind")
		now, err := f.Sandboxes.Load(t.Context(), paused.Team, paused.ID)
		require.NoError(t, err)
		require.Equal(t, sandbox.Paused, now.State)
	})
}

func TestARewindByTimeFindsStepsThatAreStillQueued(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		time.Sleep(50 * time.Millisecond)
		f.run("touch /tmp/b")
		_, err := f.Lifecycle.Rewind(t.Context(), f.Target(f.box), lifecycle.RewindRequest{Ago: 25 * time.Millisecond})
		require.NoError(t, err)
		require.Equal(t, []string{"a"}, f.history())
	})
}

func TestAStepThatEndsJustBeforeACaptureComesBeforeItsSnapshot(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		_, end := f.begin("late")
		f.write("a")
		f.Faults.Before(controltest.Capture, end)
		children, err := f.Lifecycle.Fork(t.Context(), f.Target(f.box), lifecycle.ForkRequest{})
		require.NoError(t, err)
		require.Equal(t, []string{"a"}, f.in(children[0].ID).history())
		require.Equal(t, []string{"a"}, f.history())
	})
}

func TestNoFaultDuringACollectionLosesOrRepeatsAStep(t *testing.T) {
	for _, fault := range []controltest.Fault{controltest.Refused, controltest.AnswerLost, controltest.ServerKilled} {
		t.Run(string(fault), func(t *testing.T) {
			withSteps(t, func(t *testing.T, f *stepsFixture) {
				for n := 0; ; n++ {
					f := f.in(f.Create(lifecycle.Request{}).ID)
					f.run("touch /tmp/a")
					f.run("touch /tmp/b")
					f.Faults.FailNth(n, fault)
					_, _, _ = f.Lifecycle.Steps(t.Context(), f.Target(f.box), "", 1)
					injected := f.Faults.Disarm()
					if injected == "" {
						require.Greater(t, n, 10)
						return
					}
					if fault == controltest.ServerKilled {
						f.Restart()
					}
					require.Equal(t, []string{"a", "b"}, f.history(), injected)
					require.NoError(t, f.Lifecycle.Delete(t.Context(), f.Caller, f.box))
				}
			})
		})
	}
}

func TestStepsWaitForAStoreThatFails(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.Faults.FailAlways(controltest.PutPack)
		f.run("touch /tmp/a")
		time.Sleep(10 * time.Second)
		box, err := f.Sandboxes.Get(t.Context(), f.Caller, f.box)
		require.NoError(t, err)
		require.Contains(t, box.SnapshotError, "storage")

		f.run("touch /tmp/b")
		f.run("touch /tmp/c")
		f.Faults.Disarm()
		time.Sleep(time.Minute)

		require.Len(t, f.stored(), 4)
		require.Equal(t, []string{"a", "b", "c"}, f.history())
		box, err = f.Sandboxes.Get(t.Context(), f.Caller, f.box)
		require.NoError(t, err)
		require.Empty(t, box.SnapshotError)
	})
}

func TestNeitherAForkNorALargeStepWaitsForTheStore(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		f.steps()
		id, end := f.begin("install")
		require.NoError(t, f.Guest(f.box).WriteFile("/tmp/large", strings.Repeat("x", 17<<20)))
		end()
		f.Faults.FailAlways(controltest.PutPack)
		require.Len(t, f.steps(), 2)

		small := f.in(f.Create(lifecycle.Request{}).ID)
		small.run("touch /tmp/small")
		for _, box := range []string{f.box, small.box} {
			_, err := f.Lifecycle.Fork(t.Context(), f.Target(box), lifecycle.ForkRequest{})
			require.NoError(t, err)
		}
		f.Faults.Disarm()
		require.Equal(t, "large", f.changed(id))
		require.Equal(t, []string{"small"}, small.history())
	})
}

func TestTheGuestsLabelsAreNotTrusted(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		own := f.run("touch /tmp/a")
		children, err := f.Lifecycle.Fork(t.Context(), f.Target(f.box), lifecycle.ForkRequest{})
		require.NoError(t, err)
		child := f.in(children[0].ID)
		child.run("touch /tmp/private")
		box, _, err := f.Lifecycle.Steps(t.Context(), f.Target(f.box), "", 1)
		require.NoError(t, err)

		cut := &guestpb.Cut{Steps: []*guestpb.Step{
			{Id: "not an ID", Kind: "command"},
			{Id: own, Kind: "unheard of"},
			{
				Id: own, Kind: "command", Text: "\x1b[2J" + strings.Repeat("x", 10_000), Within: "\n",
				Before: child.steps()[1].After, Overlapped: []string{"\x1b", own}, Ignored: []string{"/"},
			},
		}}
		steps, err := f.Snapshots.ReadSteps(t.Context(), box, cut, time.Now())
		require.NoError(t, err)
		require.Len(t, steps, 1)
		require.Equal(t, box.Head, steps[0].Before, "another fork's snapshot is no state of this sandbox")
		require.True(t, steps[0].Merged)
		require.NotContains(t, steps[0].Text, "\x1b")
		require.Less(t, len(steps[0].Text), 256)
		require.Equal(t, []string{own}, steps[0].Overlapped)
		require.Empty(t, steps[0].Within)
		require.Empty(t, steps[0].Ignored)
	})
}

func TestAnEphemeralSandboxStoresNoSteps(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f = f.in(f.Create(lifecycle.Request{Ephemeral: true}).ID)
		f.requireNoStep(f.run("touch /tmp/a"), errdefs.Conflict, "ephemeral")
		time.Sleep(time.Second)
		require.Empty(t, f.stored())
	})
}

func TestACutThatIsIncompleteDoesNotLoseItsStep(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		f.steps()
		id, end := f.begin("edit")
		f.write("b")
		f.Guest(f.box).BreakNextCut()
		end()

		// A fork makes the queued cuts pending snapshots, which are read only later.
		_, err := f.Lifecycle.Fork(t.Context(), f.Target(f.box), lifecycle.ForkRequest{})
		require.NoError(t, err)
		time.Sleep(time.Second)
		require.Equal(t, "b", f.changed(id))
	})
}

func TestACommandWhoseStepIsLostIsNotSaidToHaveChangedNothing(t *testing.T) {
	withSteps(t, func(t *testing.T, f *stepsFixture) {
		f.run("touch /tmp/a")
		f.steps()
		f.Faults.FailAlways(controltest.PutPack)
		lost := f.run("touch /tmp/b")
		_, err := f.Lifecycle.Fork(t.Context(), f.Target(f.box), lifecycle.ForkRequest{})
		require.NoError(t, err)
		captures, err := filepath.Glob(filepath.Join(f.Host.CaptureDir(), "*", "*"))
		require.NoError(t, err)
		for _, name := range captures {
			require.NoError(t, os.RemoveAll(name))
		}
		f.Faults.Disarm()
		require.NoError(t, f.Snapshots.FinalizeAll(t.Context(), ""))

		_, err = f.Lifecycle.FindStep(t.Context(), f.Target(f.box), lost)
		require.ErrorContains(t, err, "could not be stored")
		require.Empty(t, f.changed(f.run("true")), "a later command is not in doubt")
	})
}
