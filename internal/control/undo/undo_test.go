package undo_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/undo"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

type fixture struct {
	*controltest.Plane

	t   *testing.T
	box string
}

func withFixture(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		plane := controltest.New(t, controltest.WithSteps())
		test(&fixture{Plane: plane, t: t, box: plane.Create(lifecycle.Request{}).ID})
	})
}

// begin starts a step, which lasts until the returned function is called.
func (f *fixture) begin() (id string, end func()) {
	time.Sleep(time.Millisecond) // The fake clock does not move by itself.
	id = ids.New(ids.Command)
	return id, f.Guest(f.box).BeginStep(&guestpb.Step{Id: id, Kind: "terminal"}).End
}

func (f *fixture) run(script string) string {
	time.Sleep(time.Millisecond)
	result, err := f.Commands.Start(f.t.Context(), f.Target(f.box), &guestpb.StartRequest{Script: script}, true, 1024)
	require.NoError(f.t, err)
	require.Zero(f.t, result.GetCommand().GetExit().GetCode(), string(result.GetStderr()))
	return result.GetCommand().GetId()
}

func (f *fixture) undo(req undo.Request) *undo.Result {
	f.t.Helper()
	result, err := f.Undo.Undo(f.t.Context(), f.Target(f.box), req)
	require.NoError(f.t, err)
	return result
}

func (f *fixture) refuses(req undo.Request, text string) {
	f.t.Helper()
	_, err := f.Undo.Undo(f.t.Context(), f.Target(f.box), req)
	require.True(f.t, errdefs.Is(err, errdefs.Conflict), err)
	require.ErrorContains(f.t, err, text)
}

func (f *fixture) modified(name string) time.Time {
	entry, err := f.Files.Stat(f.t.Context(), f.Target(f.box), &guestpb.Target{Path: []byte(name)})
	require.NoError(f.t, err)
	return entry.GetModifiedAt().AsTime()
}

func summary(result *undo.Result) []string {
	var lines []string
	for _, change := range result.Changes {
		lines = append(lines, fmt.Sprint(change.Type, " ", change.Path, " ", change.Contents))
	}
	return lines
}

func TestEachUndoGoesBackOneStepAndCanBeUndone(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		first, second := f.run("echo 1 > f"), f.run("echo 2 > f")
		f.run("cat f")
		f.refuses(undo.Request{Step: first}, "--except")

		undone := f.undo(undo.Request{})
		require.Equal(t, second, undone.Undone.ID)
		f.refuses(undo.Request{Step: second}, "to bring its changes back, undo "+undone.ID)
		f.undo(undo.Request{Step: undone.ID})
		require.Equal(t, "2\n", f.Run(f.box, "cat f"))

		require.Equal(t, second, f.undo(undo.Request{}).Undone.ID)
		require.Equal(t, "1\n", f.Run(f.box, "cat f"))
		require.Equal(t, first, f.undo(undo.Request{}).Undone.ID)
		f.refuses(undo.Request{}, "no step left")

		events := f.AuditEvents(audit.SandboxUndo)
		require.Equal(t, []any{second, undone.ID}, []any{events[1].Target, events[1].Details.Text("undo")})
	})
}

func TestARetryDoesNotUndoTwice(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		f.run("echo 1 > f")
		f.run("echo 2 > f")
		var results []*undo.Result
		for range 2 {
			require.NoError(t, f.Attempt("key", func(ctx context.Context) error {
				result, err := f.Undo.Undo(ctx, f.Target(f.box), undo.Request{})
				results = append(results, result)
				return err
			}))
			f.Restart()
		}
		require.Equal(t, results[0].ID, results[1].ID)
		require.Equal(t, results[0].Changes, results[1].Changes)
		require.Equal(t, "1\n", f.Run(f.box, "cat f"))
	})
}

func TestThePlanRenamesBackAndKeepsExceptions(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		f.run("cd /tmp; mkdir d; echo a > d/a; echo b > d/b")
		f.run("mv /tmp/d /tmp/e")
		require.Equal(t, []string{"added /tmp/d 0", "removed /tmp/e 2"}, summary(f.undo(undo.Request{})))
		f.run("mv /tmp/d /tmp/e; echo c > /tmp/e/b")
		require.Equal(t, []string{"added /tmp/d 2", "removed /tmp/e 2"}, summary(f.undo(undo.Request{})))
		require.Equal(t, "a\nb\n", f.Run(f.box, "cat /tmp/d/a /tmp/d/b"))
		require.Equal(t, []string{"removed /tmp/d/b 0"}, summary(f.undo(undo.Request{Except: []string{"/tmp/d/a"}})))
	})
}

func TestAFileGetsItsOldTimeUnlessLaterStepsMayHaveBuiltOnIt(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		f.run("echo 1 > source")
		old := f.modified("source")
		edit := f.run("echo 2 > source")
		f.run("touch built")
		f.undo(undo.Request{})
		f.undo(undo.Request{Step: edit})
		require.Equal(t, old, f.modified("source"))

		edit = f.run("echo 2 > source")
		f.run("touch built")
		time.Sleep(time.Millisecond)
		f.undo(undo.Request{Step: edit})
		require.True(t, f.modified("source").After(f.modified("built")))
	})
}

func TestOverlappingStepsAreUndoneOnlyOnRequest(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		server, stopServer := f.begin()
		inner := f.run("touch inner")
		stopServer()
		f.refuses(undo.Request{Step: server}, inner)
		result := f.undo(undo.Request{})
		require.Equal(t, []any{inner, []string{server}}, []any{result.Undone.ID, result.Undone.Overlapped})

		early, endEarly := f.begin()
		late, endLate := f.begin()
		require.NoError(t, f.Guest(f.box).WriteFile("/tmp/either", "x"))
		endEarly()
		endLate()
		f.refuses(undo.Request{Step: early}, late)
		f.refuses(undo.Request{}, early)
		require.Equal(t, []string{"removed /tmp/either 0"}, summary(f.undo(undo.Request{Overlapping: true})))
	})
}

func TestASnapshotThatWasDeletedBeforeAStepDoesNotPreventItsUndo(t *testing.T) {
	t.Parallel()
	withFixture(t, func(f *fixture) {
		// A change in the background makes the snapshot the state in which the next step begins.
		require.NoError(f.t, f.Guest(f.box).WriteFile("/tmp/f", "1\n"))
		snap, err := f.Lifecycle.Snapshot(f.t.Context(), f.Target(f.box), lifecycle.SnapshotRequest{})
		require.NoError(f.t, err)
		require.NoError(f.t, f.Snapshots.Delete(f.t.Context(), f.Caller, snap.ID))
		removal := f.run("rm /tmp/f")
		time.Sleep(time.Minute)
		f.Snapshots.Prune(f.t.Context(), f.box)
		f.undo(undo.Request{})
		require.Equal(f.t, "1\n", f.Run(f.box, "cat /tmp/f"))

		req, err := f.History.ResolveBefore(f.t.Context(), f.Target(f.box), lifecycle.RewindRequest{}, removal)
		require.NoError(f.t, err)
		rewound, err := f.Lifecycle.Rewind(f.t.Context(), f.Target(f.box), req)
		require.NoError(f.t, err)
		require.Equal(f.t, snap.ID, rewound.Rewind.Snapshot)
	})
}
