package runner

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const captureID = "capture"

// capture creates the capture's directory, as the server does, and calls Capture as the owner.
func (f *fixture) capture(ctx context.Context, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	f.t.Helper()
	require.NoError(f.t, os.MkdirAll(f.captureDir(captureID), 0o700))
	req.Owner = owner
	req.Id = captureID
	return f.Capture(ctx, req)
}

func (f *fixture) thaw() {
	f.t.Helper()
	_, err := f.Thaw(f.t.Context(), &runnerpb.ThawRequest{Owner: owner})
	require.NoError(f.t, err)
}

func TestCheckpointIsTakenWhileTheGuestIsFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.egress.Names().Restore([]string{"a.example"})

		// The second round is a retry, which finds the files of the first.
		for range 2 {
			res, err := f.capture(t.Context(), &runnerpb.CaptureRequest{Memory: true})
			require.NoError(t, err)
			require.Equal(t, []string{"freeze", "layer", "checkpoint", "thaw"}, f.takeCalls())
			require.Equal(t, fakeRuntime, res.GetRuntime())
			require.Equal(t, []string{"a.example"}, res.GetNames())
		}

		require.FileExists(t, filepath.Join(f.captureDir(captureID), CheckpointDir, "memory"))
		layer, err := OpenLayer(f.captureDir(captureID))
		require.NoError(t, err)
		defer layer.Close()
		content, err := io.ReadAll(layer)
		require.NoError(t, err)
		require.Equal(t, "layer", string(content))
	})
}

func TestBriefCaptureFreezesAsLittleAsItCan(t *testing.T) {
	for _, c := range []struct {
		capability                  uint32
		inVM, unchanged, pinVolumes bool
		want                        []string
	}{
		{guestapi.TwoPassCapability, true, false, false, []string{"layer first", "freeze", "layer last", "thaw"}},
		{guestapi.TwoPassCapability, true, true, false, []string{"layer first"}},
		{guestapi.TwoPassCapability, false, false, false, []string{"layer"}},
		{guestapi.TwoPassCapability, false, false, true, []string{"freeze", "layer", "thaw"}},
		{guestapi.TwoPassCapability - 1, false, true, false, []string{"freeze", "layer", "thaw"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.fake.update(func(state *guestState) {
				state.capability = c.capability
				state.ownKernel = c.inVM
				state.filesUnchanged = c.unchanged
			})
			f.startAndClaim()

			_, err := f.capture(t.Context(), &runnerpb.CaptureRequest{Brief: true, PinVolumes: c.pinVolumes})
			require.NoError(t, err)
			require.Equal(t, c.want, f.takeCalls())
		})
	}
}

func TestGuestStaysFrozenOnRequestUntilThaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		_, err := f.capture(t.Context(), &runnerpb.CaptureRequest{Hold: true})
		require.NoError(t, err)
		require.Equal(t, []string{"freeze", "layer"}, f.takeCalls())

		f.thaw()
		require.Equal(t, []string{"thaw"}, f.takeCalls())
	})
}

func TestFailedCaptureAlwaysThaws(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.fake.on("checkpoint", failWith(syscall.ENOSPC))
		_, err := f.capture(t.Context(), &runnerpb.CaptureRequest{Memory: true, Hold: true})
		requireCode(t, errdefs.StorageFull, err)
		require.Equal(t, []string{"freeze", "layer", "checkpoint", "thaw"}, f.takeCalls())

		f.fake.on("freeze", f.fake.hang)
		_, err = f.capture(t.Context(), &runnerpb.CaptureRequest{Hold: true})
		requireCode(t, errdefs.Timeout, err)
		require.Equal(t, []string{"freeze", "thaw"}, f.takeCalls())
	})
}

func TestCanceledCaptureThawsOnlyAfterTheSlowStep(t *testing.T) {
	for step, want := range map[string][]string{
		"freeze":     {"freeze", "slow step done", "thaw"},
		"checkpoint": {"freeze", "layer", "checkpoint", "slow step done", "thaw"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newClaimedFixture(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			f.fake.on(step, func(stepCtx context.Context) error {
				cancel()
				time.Sleep(time.Second)
				return f.fake.call(stepCtx, "slow step done")
			})

			_, err := f.capture(ctx, &runnerpb.CaptureRequest{Memory: true, Hold: true})
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, want, f.takeCalls())
		})
	}
}

func TestNextCaptureWaitsUntilTheGuestHasThawed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newClaimedFixture(t)
		f.fake.on("thaw", f.fake.hang)
		_, err := f.capture(t.Context(), &runnerpb.CaptureRequest{})
		require.NoError(t, err)
		f.takeCalls()

		_, err = f.capture(t.Context(), &runnerpb.CaptureRequest{})
		requireCode(t, errdefs.Timeout, err)
		require.NotContains(t, f.takeCalls(), "freeze")

		f.fake.on("thaw", nil)
		_, err = f.capture(t.Context(), &runnerpb.CaptureRequest{Hold: true})
		require.NoError(t, err)
		require.Equal(t, []string{"thaw", "freeze", "layer"}, f.takeCalls())
	})
}

func TestThawDoesNotUndoALaterFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fake.update(func(state *guestState) { state.ownKernel = true })
		f.startAndClaim()
		// The request to thaw arrives during the first pass, when the capture has the lock but has not frozen the guest.
		f.fake.on("layer first", func(ctx context.Context) error {
			_, err := f.Thaw(ctx, &runnerpb.ThawRequest{Owner: owner})
			return err
		})

		_, err := f.capture(t.Context(), &runnerpb.CaptureRequest{Brief: true, Hold: true})
		require.NoError(t, err)
		require.Equal(t, []string{"layer first", "freeze", "layer last"}, f.takeCalls())
	})
}
