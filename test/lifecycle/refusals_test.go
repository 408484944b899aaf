package lifecycle

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// requireRefused fails unless an operation ends with a code, and changes nothing.
func (w *world) requireRefused(code errdefs.Code, op operation) {
	w.t.Helper()
	err := w.attempt(op, w.look()).err
	require.True(w.t, errdefs.Is(err, code), "%s: %v", op.name, err)
}

func TestARewindThatIsRefusedChangesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		w.create(lifecycle.Request{Idle: neverIdle})
		for _, mounts := range [][]sandbox.Mount{nil, w.newVolume()} {
			id := w.create(lifecycle.Request{Idle: neverIdle, Mounts: mounts})
			past := w.write(id)
			snapshot := w.snapshot(id, false)
			w.write(id)

			w.host.full.Store(true)
			w.requireRefused(errdefs.HostFull, w.rewinding(id, snapshot, past))
			require.EqualValues(t, 1, w.record(id).Epoch, "its connections were not disturbed")
			w.host.full.Store(false)

			w.pause(id)
			w.setQuota(1)
			w.requireRefused(errdefs.QuotaExceeded, w.rewinding(id, snapshot, past))
			w.setQuota(0)
		}
	})
}

func TestARewindToADamagedSnapshotChangesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		packs := func() []string {
			names, err := filepath.Glob(filepath.Join(w.host.dir, "store", "packs", "*", "*"))
			require.NoError(t, err)
			return names
		}
		id := w.create(lifecycle.Request{Idle: neverIdle, Mounts: w.newVolume()})
		ofTheVolume := packs()
		past := w.write(id)
		snapshot := w.snapshot(id, false)
		for _, pack := range packs() {
			if !slices.Contains(ofTheVolume, pack) {
				require.NoError(t, os.Truncate(pack, 0))
			}
		}
		w.write(id)
		w.requireRefused(errdefs.SnapshotDamaged, w.rewinding(id, snapshot, past))
		require.EqualValues(t, 1, w.record(id).Epoch, "its connections were not disturbed")
	})
}

func TestARunningSandboxKeepsItsPlaceThroughARewind(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle, Mounts: w.newVolume()})
		past := w.write(id)
		snapshot := w.snapshot(id, false)
		w.write(id)
		w.setQuota(1)
		// A create that is waiting for room tries at the worst moment: between the two runners.
		var rival error
		w.host.afterRemove.Store(new(sync.OnceFunc(func() {
			_, _, rival = w.lifecycle.Create(t.Context(), caller, lifecycle.Request{})
		})))
		require.NoError(t, w.attempt(w.rewinding(id, snapshot, past), w.look()).err)
		require.True(t, errdefs.Is(rival, errdefs.QuotaExceeded), rival)
	})
}

func TestAForkLeavesNoChildIfOneIsDeletedMeanwhile(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		has := w.write(id)
		var deleted atomic.Bool
		w.host.beforeClaim.Store(new(func(child string) {
			if !deleted.Swap(true) {
				go w.lifecycle.Delete(t.Context(), caller, child)
				time.Sleep(time.Second)
			}
		}))
		w.requireRefused(errdefs.SandboxFailed, w.forking(id, 4, has))
	})
}

func TestALegalHoldDoesNotKeepTheChildrenOfAFailedFork(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		has := w.write(id)
		require.NoError(t, w.db.UpdateTeam(t.Context(), caller.Team, func(s *apikey.Settings) { s.LegalHold = true }))
		w.faults.failNext("claim", refused)
		w.requireRefused(errdefs.SandboxFailed, w.forking(id, 4, has))
	})
}

func TestAForkOfASandboxBetweenTwoLeasesHasATermOfItsOwn(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Renewal: &sandbox.Renewal{Term: time.Hour, Manual: true, Retention: day}})
		w.pause(id)
		child := w.fork(id)
		require.False(t, child.BetweenTerms())
		require.WithinDuration(t, time.Now().Add(time.Hour), child.ExpiresAt, time.Second)
		require.True(t, w.record(id).BetweenTerms())
	})
}

func TestALifetimeDoesNotEndWhileItIsUnknownWhetherAJobRuns(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle, TTL: time.Minute})
		w.faults.failNext("read jobs", refused)
		time.Sleep(time.Minute + time.Second)
		require.NotEmpty(t, w.faults.disarm())
		require.Equal(t, sandbox.Running, w.record(id).State)
		w.settle()
		require.Equal(t, sandbox.Paused, w.record(id).State)
	})
}
