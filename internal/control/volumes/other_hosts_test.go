package volumes_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// fakeRemote keeps each runner's working copies in a directory of its own.
type fakeRemote struct {
	launcher.Remote

	mirrors, runners  string
	unreachable, dead atomic.Bool
	fetches           atomic.Int32
}

func (r *fakeRemote) dirOf(runnerID, volumeID string) string {
	return filepath.Join(r.runners, runnerID, volumeID)
}

func (r *fakeRemote) SendDir(_ context.Context, runnerID string, dir launcher.Dir) error {
	return replaceDir(r.dirOf(runnerID, dir.Name), filepath.Join(r.mirrors, dir.Name))
}

func (r *fakeRemote) FetchDir(_ context.Context, runnerID string, dir launcher.Dir, _ int64, _ ...string) error {
	r.fetches.Add(1)
	if r.unreachable.Load() {
		return errdefs.New(errdefs.Unavailable, "the runner does not answer")
	}
	return replaceDir(filepath.Join(r.mirrors, dir.Name), r.dirOf(runnerID, dir.Name))
}

func (r *fakeRemote) VolumeStamp(_ context.Context, runnerID, volumeID string) (dirstream.Stamp, error) {
	journal, err := volume.StatJournal(r.dirOf(runnerID, volumeID))
	if err != nil {
		return dirstream.Stamp{}, err
	}
	return dirstream.StampOf(journal), nil
}

func (r *fakeRemote) Inspect(context.Context, string) (launcher.Status, error) {
	return launcher.Status{Alive: !r.dead.Load()}, nil
}

// remoteFixture has a second volume service, whose runners are on other hosts. The runner "writer" has the volume.
type remoteFixture struct {
	*fixture

	service  *volumes.Service
	remote   *fakeRemote
	box      *sandbox.Sandbox
	attached *runnerpb.Volume
}

func newRemoteFixture(t *testing.T) *remoteFixture {
	t.Helper()
	f := &remoteFixture{fixture: newFixture(t)}
	f.remote = &fakeRemote{mirrors: filepath.Join(f.Home, "mirrors"), runners: filepath.Join(f.Home, "remote")}
	config := f.Volumes.Config
	config.Dir = f.remote.mirrors
	config.Remote = f.remote
	f.service = volumes.New(config)

	f.box = &sandbox.Sandbox{Team: f.Caller.Team, Runner: "writer", Mounts: []sandbox.Mount{{Volume: f.id, Path: "/data"}}}
	attached, err := f.service.Attach(t.Context(), f.box)
	require.NoError(t, err)
	f.attached = attached[0]
	require.NoError(t, f.service.SendToRunner(t.Context(), "writer", f.attached))
	return f
}

func (f *remoteFixture) writeInRunner(path, content string) {
	f.t.Helper()
	options := volume.Options{Dir: f.remote.dirOf("writer", f.id), Key: f.attached.GetKey(), Size: f.attached.GetSize()}
	files, err := volume.Open(f.t.Context(), options)
	require.NoError(f.t, err)
	defer files.Close()
	require.NoError(f.t, files.Put(path, volume.File{Content: strings.NewReader(content)}))
}

func (f *remoteFixture) edit() error { return f.service.Mkdir(f.t.Context(), f.at("/dir"), nil) }

func TestARemoteWriterHasTheVolumeUntilItIsReclaimed(t *testing.T) {
	t.Parallel()
	f := newRemoteFixture(t)
	requireCode(t, errdefs.VolumeInUse, f.edit())
	requireCode(t, errdefs.VolumeInUse, f.service.SendToRunner(t.Context(), "rival", f.attached))

	f.writeInRunner("/a", "last words")
	require.NoError(t, f.service.Reclaim(t.Context(), "writer"))
	require.Equal(t, "last words", f.read("data", "/a"))

	head := f.status().Head
	require.NoError(t, f.edit())
	require.NotEqual(t, head, f.status().Head)
}

func TestASilentWriterIsGivenUpOnlyOnceItIsDead(t *testing.T) {
	t.Parallel()
	f := newRemoteFixture(t)
	f.remote.unreachable.Store(true)
	requireCode(t, errdefs.Unavailable, f.service.Reclaim(t.Context(), "writer"))
	requireCode(t, errdefs.Unavailable, f.edit())

	f.remote.dead.Store(true)
	require.NoError(t, f.edit())
}

func TestAWriterWithoutItsFilesIsGivenUp(t *testing.T) {
	t.Parallel()
	f := newRemoteFixture(t)
	require.NoError(t, os.RemoveAll(f.remote.runners))
	require.NoError(t, f.edit())
}

func TestARemoteVolumeIsFetchedOnlyWhenItHasChanged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newRemoteFixture(t)
		f.writeInRunner("/a", "one")
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go f.service.StoreWhileRunning(ctx, f.box)

		time.Sleep(9 * time.Second)
		require.Equal(t, "one", f.read("data", "/a"))
		require.EqualValues(t, 1, f.remote.fetches.Load())

		f.writeInRunner("/a", "two")
		time.Sleep(4 * time.Second)
		require.Equal(t, "two", f.read("data", "/a"))
	})
}

func TestStoreWhileRunningReturnsAtOnceOnASingleHost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		box := f.Create(mounting(false))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		f.Volumes.StoreWhileRunning(ctx, box)
		require.NoError(t, ctx.Err())
	})
}
