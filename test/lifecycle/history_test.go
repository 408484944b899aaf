package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// retention is that of the default schedule.
const retention = 7 * day

func (w *world) requirePurged(snapshot string) {
	w.t.Helper()
	_, err := w.db.Snapshot(w.t.Context(), caller.Team, snapshot)
	require.ErrorIs(w.t, err, database.ErrNotFound)
}

func TestALongPauseIsKeptForTheRetentionAfterItEnds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		precious := w.write(id)
		w.pause(id)
		pausedAs := w.record(id).Head
		w.pass(30 * day)
		beforeTheMistake := time.Now()
		for range 3 { // later snapshots of the same slot must not displace it
			w.write(id)
			w.pass(2 * time.Minute)
		}
		w.pass(retention - time.Hour)
		found, err := w.snapshots.At(t.Context(), w.record(id), beforeTheMistake)
		require.NoError(t, err)
		require.Equal(t, precious, w.contentOf(found.ID))

		w.pass(2 * time.Hour)
		w.requirePurged(pausedAs)
	})
}

func TestEveryUndoIsKeptForTheRetention(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		w.write(id)
		first := w.snapshot(id, false)
		present := w.write(id)
		w.pause(id)
		w.pass(30 * day)
		undo := w.rewind(id, first)
		w.write(id)
		w.rewind(id, first)
		w.pass(retention - time.Hour)
		w.rewind(id, undo)
		require.Equal(t, running(present), w.look()[id])
	})
}

func TestTheTimeAfterARewindIsTheTargets(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		past := w.write(id)
		w.pass(2 * time.Minute)
		automatic := w.record(id).Head
		w.write(id)
		w.pause(id) // so that the rewind takes no snapshot
		w.rewind(id, automatic)
		w.pass(30 * day)
		afterTheRewind := time.Now()
		w.write(id)
		w.pass(day)
		w.rewindTo(id, afterTheRewind)
		require.Equal(t, past.file, w.look()[id].file)
	})
}

func TestAForkKeepsItsStartWhenItsParentIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		parent := w.create(lifecycle.Request{Idle: neverIdle})
		w.write(parent)
		w.pass(2 * time.Minute)
		parentsOwn := w.record(parent).Head
		inherited := w.write(parent)
		child := w.fork(parent)
		w.delete(parent)
		w.write(child.ID)
		w.pass(30 * day)
		w.requirePurged(parentsOwn)
		_, err := w.snapshots.Get(t.Context(), caller, child.Origin)
		require.NoError(t, err)
		w.rewind(child.ID, child.Origin)
		require.Equal(t, inherited.file, w.look()[child.ID].file)

		w.delete(child.ID)
		w.requirePurged(child.Origin)
	})
}

func TestASandboxCanGoBackToAStartThatWasRemoved(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		first := w.create(lifecycle.Request{})
		start := w.write(first)
		snapshot := w.snapshot(first, false)
		second := w.create(lifecycle.Request{From: snapshot})
		require.NoError(t, w.snapshots.Delete(t.Context(), caller, snapshot))
		w.write(second)
		w.rewind(second, snapshot)
		require.Equal(t, running(start), w.look()[second])
	})
}

func TestASandboxCanGoBackToBeforeItsFirstSnapshot(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		tooEarly := time.Now()
		time.Sleep(time.Second)
		id := w.create(lifecycle.Request{Idle: neverIdle})
		w.pass(time.Hour)
		untouched := time.Now()
		w.write(id)
		w.pass(2 * time.Minute)
		w.rewindTo(id, untouched)
		require.Equal(t, running(content{}), w.look()[id])

		_, err := w.lifecycle.Rewind(t.Context(), target(id), lifecycle.RewindRequest{Ago: time.Since(tooEarly)})
		require.True(t, errdefs.Is(err, errdefs.SnapshotNotFound), err)
	})
}
