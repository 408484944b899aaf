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

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// requireRefused fails the test unless an operation fails with a code, and changes nothing.
func (w *world) requireRefused(code errdefs.Code, op operation) {
	w.t.Helper()
	err := w.attempt(op, w.observe()).err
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

			w.Host.SetFull(true)
			w.requireRefused(errdefs.HostFull, w.rewinding(id, snapshot, past))
			require.EqualValues(t, 1, w.record(id).Epoch, "its connections were not disturbed")
			w.Host.SetFull(false)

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
			names, err := filepath.Glob(filepath.Join(w.Home, "store", "packs", "*", "*"))
			require.NoError(t, err)
			return names
		}
		id := w.create(lifecycle.Request{Idle: neverIdle, Mounts: w.newVolume()})
		volumePacks := packs()
		past := w.write(id)
		snapshot := w.snapshot(id, false)
		for _, pack := range packs() {
			if !slices.Contains(volumePacks, pack) {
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
		w.Host.AfterRemove(sync.OnceFunc(func() {
			_, _, rival = w.Lifecycle.Create(t.Context(), w.Caller, lifecycle.Request{})
		}))
		require.NoError(t, w.attempt(w.rewinding(id, snapshot, past), w.observe()).err)
		require.True(t, errdefs.Is(rival, errdefs.QuotaExceeded), rival)
	})
}

func TestAForkLeavesNoChildIfOneIsDeletedMeanwhile(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		current := w.write(id)
		var deleted atomic.Bool
		w.Host.BeforeClaim(func(child string) {
			if !deleted.Swap(true) {
				go w.Lifecycle.Delete(t.Context(), w.Caller, child)
				time.Sleep(time.Second)
			}
		})
		w.requireRefused(errdefs.SandboxFailed, w.forking(id, 4, current))
	})
}

func TestALegalHoldDoesNotKeepTheChildrenOfAFailedFork(t *testing.T) {
	simulate(t, func(_ *testing.T, w *world) {
		id := w.create(lifecycle.Request{Idle: neverIdle})
		current := w.write(id)
		w.updateTeam(func(settings *apikey.Settings) { settings.LegalHold = true })
		w.Faults.FailNext(controltest.Claim, controltest.Refused)
		w.requireRefused(errdefs.SandboxFailed, w.forking(id, 4, current))
	})
}

func TestAForkOfASandboxBetweenTwoTermsHasATermOfItsOwn(t *testing.T) {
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
		w.Faults.FailNext(controltest.ReadJobs, controltest.Refused)
		time.Sleep(time.Minute + time.Second)
		require.NotEmpty(t, w.Faults.Disarm())
		require.Equal(t, sandbox.Running, w.record(id).State)
		w.quiesce()
		require.Equal(t, sandbox.Paused, w.record(id).State)
	})
}
