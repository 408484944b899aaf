package lifecycle

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// retention is how long the default schedule keeps automatic snapshots.
const retention = 7 * day

func (w *world) requirePurged(snapshot string) {
	w.t.Helper()
	_, err := w.DB.Snapshot(w.t.Context(), w.Caller.Team, snapshot)
	require.ErrorIs(w.t, err, database.ErrNotFound)
}

func TestALongPauseIsKeptForTheRetentionAfterItEnds(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		precious := w.write(id)
		w.pause(id)
		pauseSnapshot := w.record(id).Head
		w.advance(30 * day)
		beforeTheMistake := time.Now()
		for range 3 { // later snapshots of the same slot must not displace the pause's snapshot
			w.write(id)
			w.advance(2 * time.Minute)
		}
		w.advance(retention - time.Hour)
		found, err := w.Snapshots.At(t.Context(), w.record(id), beforeTheMistake)
		require.NoError(t, err)
		require.Equal(t, precious, w.contentOf(found.ID))

		w.advance(2 * time.Hour)
		w.requirePurged(pauseSnapshot)
	})
}

func TestEveryUndoIsKeptForTheRetention(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		w.write(id)
		first := w.snapshot(id, false)
		present := w.write(id)
		w.pause(id)
		w.advance(30 * day)
		undo := w.rewind(id, first)
		w.write(id)
		w.rewind(id, first)
		w.advance(retention - time.Hour)
		w.rewind(id, undo)
		require.Equal(t, running(present), w.observe()[id])
	})
}

func TestTheTimeAfterARewindIsTheTargets(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		past := w.write(id)
		w.advance(2 * time.Minute)
		automatic := w.record(id).Head
		w.write(id)
		w.pause(id) // so that the rewind takes no snapshot
		w.rewind(id, automatic)
		w.advance(30 * day)
		afterTheRewind := time.Now()
		w.write(id)
		w.advance(day)
		w.rewindTo(id, afterTheRewind)
		require.Equal(t, past.file, w.observe()[id].file)
	})
}

func TestAForkKeepsItsStartWhenItsParentIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		parent := w.create(lifecycle.Request{Idle: neverIdle})
		w.write(parent)
		w.advance(2 * time.Minute)
		parentSnapshot := w.record(parent).Head
		inherited := w.write(parent)
		child := w.fork(parent)
		w.delete(parent)
		w.write(child.ID)
		w.advance(30 * day)
		w.requirePurged(parentSnapshot)
		_, err := w.Snapshots.Get(t.Context(), w.Caller, child.Origin)
		require.NoError(t, err)
		w.rewind(child.ID, child.Origin)
		require.Equal(t, inherited.file, w.observe()[child.ID].file)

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
		require.NoError(t, w.Snapshots.Delete(t.Context(), w.Caller, snapshot))
		w.write(second)
		w.rewind(second, snapshot)
		require.Equal(t, running(start), w.observe()[second])
	})
}

func TestASandboxCanGoBackToBeforeItsFirstSnapshot(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		tooEarly := time.Now()
		time.Sleep(time.Second)
		id := w.create(lifecycle.Request{Idle: neverIdle})
		w.advance(time.Hour)
		untouched := time.Now()
		w.write(id)
		w.advance(2 * time.Minute)
		w.rewindTo(id, untouched)
		require.Equal(t, running(content{}), w.observe()[id])

		_, err := w.Lifecycle.Rewind(t.Context(), w.target(id), lifecycle.RewindRequest{Ago: time.Since(tooEarly)})
		require.True(t, errdefs.Is(err, errdefs.SnapshotNotFound), err)
	})
}
