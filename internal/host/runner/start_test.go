package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

var bootAndSaveCalls = []string{"boot", "configure", "run sh -c echo; exit", "checkpoint"}

// warmHost boots the template once, and returns an option that shares the resulting warm checkpoint with a runner.
func warmHost(t *testing.T) func(*Config) {
	t.Helper()
	first := newFixture(t)
	res, err := first.Start(t.Context(), newStartRequest())
	require.NoError(t, err)
	require.False(t, res.GetRestored())
	require.Equal(t, bootAndSaveCalls, first.takeCalls())
	return func(config *Config) { config.WarmDir = first.config.WarmDir }
}

func newRestoreRequest() *runnerpb.StartRequest {
	req := newStartRequest()
	req.Restore = &runnerpb.Restore{Capture: "capture", Runtime: fakeRuntime, Names: []string{"a.example", "b.example"}}
	return req
}

func TestSecondRunnerRestoresTheWarmCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, warmHost(t))
		res, err := f.Start(t.Context(), newStartRequest())
		require.NoError(t, err)
		require.True(t, res.GetRestored())
		require.Equal(t, []string{"restore"}, f.takeCalls())

		_, err = f.Start(t.Context(), newStartRequest())
		requireCode(t, errdefs.Conflict, err)
	})
}

func TestWarmCheckpointIsNotUsedForADifferentGuest(t *testing.T) {
	for name, change := range map[string]func(*runnerpb.StartRequest){
		"template":  func(req *runnerpb.StartRequest) { req.Template.Digest = "other" },
		"resources": func(req *runnerpb.StartRequest) { req.Shape.Memory *= 2 },
		"root CA":   func(req *runnerpb.StartRequest) { req.Trust = "other" },
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, warmHost(t))
			req := newStartRequest()
			change(req)
			_, err := f.Start(t.Context(), req)
			require.NoError(t, err)
			require.Equal(t, bootAndSaveCalls, f.takeCalls(), name)
		})
	}
}

func TestColdBootNeitherUsesNorSavesAWarmCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, warmHost(t), func(config *Config) { config.ColdBoot = true })
		_, err := f.Start(t.Context(), newStartRequest())
		require.NoError(t, err)
		require.Equal(t, []string{"boot", "configure"}, f.takeCalls())
	})
}

func TestBrokenWarmCheckpointIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, warmHost(t))
		f.fake.on("restore", failWith(driver.ErrIncompatible))
		res, err := f.Start(t.Context(), newStartRequest())
		require.NoError(t, err)
		require.False(t, res.GetRestored())
		require.Equal(t, append([]string{"restore"}, bootAndSaveCalls...), f.takeCalls())
	})
}

func TestFullDiskDoesNotDiscardTheWarmCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, warmHost(t))
		f.fake.on("restore", failWith(syscall.ENOSPC))
		_, err := f.Start(t.Context(), newStartRequest())
		requireCode(t, errdefs.StorageFull, err)
		require.DirExists(t, f.warmCheckpointFor(newStartRequest()).dir)
	})
}

func TestStartSucceedsIfTheWarmCheckpointCannotBeSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fake.on("checkpoint", failWith(syscall.ENOSPC))
		_, err := f.Start(t.Context(), newStartRequest())
		require.NoError(t, err)

		entries, err := os.ReadDir(f.config.WarmDir)
		require.NoError(t, err)
		require.Empty(t, entries)
	})
}

func TestLeastRecentlyUsedWarmCheckpointsArePruned(t *testing.T) {
	parent := t.TempDir()
	dirOf := func(age int) string { return filepath.Join(parent, fmt.Sprint(age)) }
	for age := range maxWarmCheckpoints + 1 {
		require.NoError(t, os.Mkdir(dirOf(age), 0o700))
		require.NoError(t, os.Chtimes(dirOf(age), time.Time{}, time.Now().Add(-time.Duration(age)*time.Hour)))
	}
	require.True(t, warmCheckpoint{dir: dirOf(maxWarmCheckpoints)}.touch())

	require.NoError(t, pruneWarmCheckpoints(parent))
	require.NoDirExists(t, dirOf(maxWarmCheckpoints-1))
	require.DirExists(t, dirOf(maxWarmCheckpoints-2))
	require.DirExists(t, dirOf(maxWarmCheckpoints))
}

func TestStartWaitsUntilTheTemplateIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		attempts := 0
		f.fake.on("run probe", func(context.Context) error {
			attempts++
			if attempts < 3 {
				return errors.New("not ready")
			}
			return nil
		})

		req := newStartRequest()
		req.Build = true
		req.Template.Start = "serve"
		req.Template.Ready = "probe"
		_, err := f.Start(t.Context(), req)
		require.NoError(t, err)
		require.Equal(t, []string{"boot", "configure", "start serve", "run probe", "run probe", "run probe"}, f.takeCalls())
	})
}

func TestStartFailsIfTheStartCommandDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.fake.update(func(state *guestState) { state.startExitCode = 3 })

		req := newStartRequest()
		req.Template.Start = "serve"
		req.Template.Ready = "probe"
		_, err := f.Start(t.Context(), req)
		require.ErrorContains(t, err, "status 3: output")
		require.NotContains(t, f.takeCalls(), "checkpoint")
	})
}

func TestRestoredSandboxKeepsItsNamesAndIsToldThatItResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		req := newRestoreRequest()
		res, err := f.Start(t.Context(), req)
		require.NoError(t, err)
		require.True(t, res.GetRestored())
		require.Equal(t, []string{"restore"}, f.takeCalls())
		require.Equal(t, req.GetRestore().GetNames(), f.egress.Names().All())

		_, err = f.Claim(t.Context(), &runnerpb.ClaimRequest{Owner: owner})
		require.NoError(t, err)
		require.True(t, f.fake.current().settings.GetResumed())
	})
}

func TestFailedRestoreNeverFallsBackToABoot(t *testing.T) {
	for cause, code := range map[error]errdefs.Code{
		driver.ErrIncompatible: errdefs.Incompatible,
		driver.ErrMissingFile:  errdefs.Incompatible,
		syscall.ENOSPC:         errdefs.StorageFull,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			f.fake.on("restore", failWith(cause))
			_, err := f.Start(t.Context(), newRestoreRequest())
			requireCode(t, code, err)
			require.Equal(t, []string{"restore"}, f.takeCalls())
		})
	}
}

func TestCheckpointOfAnotherRuntimeIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		req := newRestoreRequest()
		req.Restore.Runtime = "other"
		_, err := f.Start(t.Context(), req)
		requireCode(t, errdefs.Incompatible, err)
		require.Empty(t, f.takeCalls())
	})
}

func TestPreparedBackendIsUsedOnlyIfItFits(t *testing.T) {
	for memory, want := range map[int64][]string{
		resources.Memory:     {"prepare", "restore prepared"},
		resources.Memory * 2: {"prepare", "stop prepared", "restore"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			_, err := f.Prepare(t.Context(), &runnerpb.PrepareRequest{Shape: ResourcesToProto(resources)})
			require.NoError(t, err)

			req := newRestoreRequest()
			req.Shape.Memory = memory
			_, err = f.Start(t.Context(), req)
			require.NoError(t, err)
			require.Equal(t, want, f.takeCalls())
		})
	}
}
