package volumes_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// fixture is a control plane with one empty volume, which is named "data".
type fixture struct {
	*controltest.Plane

	t  *testing.T
	id string
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	plane := controltest.New(t)
	created, err := plane.Volumes.Create(t.Context(), plane.Caller, volumes.Request{Name: "data"})
	require.NoError(t, err)
	return &fixture{Plane: plane, t: t, id: created.ID}
}

func (f *fixture) at(path string) volumes.Target {
	return volumes.Target{Caller: f.Caller, Ref: "data", Path: path}
}

func (f *fixture) write(path, content string) error {
	return f.Volumes.Write(f.t.Context(), f.at(path), nil, strings.NewReader(content), int64(len(content)))
}

func (f *fixture) read(ref, path string) string {
	f.t.Helper()
	var content strings.Builder
	target := history.Target{Caller: f.Caller, Ref: ref, Path: path, InVolume: true}
	require.NoError(f.t, f.History.Read(f.t.Context(), target, 0, 0, func(_, _ int64) io.Writer { return &content }))
	return content.String()
}

func (f *fixture) status() *volumes.Status {
	f.t.Helper()
	status, err := f.Volumes.Get(f.t.Context(), f.Caller, "data")
	require.NoError(f.t, err)
	return status
}

func (f *fixture) copyDir() string { return filepath.Join(f.Volumes.Dir, f.id) }

func mounting(readOnly bool) lifecycle.Request {
	return lifecycle.Request{Mounts: []sandbox.Mount{{Volume: "data", Path: "/data", ReadOnly: readOnly}}}
}

func requireCode(t *testing.T, code errdefs.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errdefs.From(err).Code, err.Error())
}

func TestCreateRefusesBadRequests(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for code, requests := range map[errdefs.Code][]volumes.Request{
		errdefs.Conflict:       {{Name: "data"}},
		errdefs.Invalid:        {{Name: "a b"}, {Name: "a", Size: 1}, {Name: "a", Size: sandbox.MaxVolumeSize + 1}},
		errdefs.VolumeNotFound: {{Name: "a", From: "absent"}},
	} {
		for _, req := range requests {
			_, err := f.Volumes.Create(t.Context(), f.Caller, req)
			requireCode(t, code, err)
		}
	}

	listed, err := f.Volumes.List(t.Context(), f.Caller, database.Page{Limit: 10})
	require.NoError(t, err)
	require.Len(t, listed, 1)
}

func TestAReadOnlyKeyCannotChangeAVolume(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx := t.Context()
	reader := &apikey.Key{Team: f.Caller.Team, Scopes: []apikey.Scope{apikey.Read}}

	_, err := f.Volumes.Get(ctx, reader, "data")
	require.NoError(t, err)
	_, err = f.Volumes.Create(ctx, reader, volumes.Request{Name: "other"})
	requireCode(t, errdefs.Forbidden, err)
	_, err = f.Volumes.Resize(ctx, reader, "data", sandbox.MinVolumeSize)
	requireCode(t, errdefs.Forbidden, err)
	requireCode(t, errdefs.Forbidden, f.Volumes.Delete(ctx, reader, "data"))
	requireCode(t, errdefs.Forbidden, f.Volumes.Mkdir(ctx, volumes.Target{Caller: reader, Ref: "data", Path: "a"}, nil))
}

func TestACopyIsIndependentOfItsOriginal(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.write("/a", "before"))
	_, err := f.Volumes.Resize(t.Context(), f.Caller, "data", 2*sandbox.MinVolumeSize)
	require.NoError(t, err)

	copied, err := f.Volumes.Create(t.Context(), f.Caller, volumes.Request{Name: "copy", From: "data"})
	require.NoError(t, err)
	require.EqualValues(t, 2*sandbox.MinVolumeSize, copied.Size)

	require.NoError(t, f.write("/a", "after"))
	require.NoError(t, f.Volumes.Delete(t.Context(), f.Caller, "data"))
	require.NoDirExists(t, f.copyDir())
	require.Equal(t, "before", f.read("copy", "/a"))
}

func TestEditsChangeFilesAndExplainFailures(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx := t.Context()
	require.NoError(t, f.write("/dir/a", "one"))
	require.NoError(t, f.write("/b", "two"))

	requireCode(t, errdefs.FileExists, f.Volumes.Move(ctx, f.at("/b"), "/dir/a", false))
	requireCode(t, errdefs.FileNotFound, f.Volumes.Remove(ctx, f.at("/absent"), false))
	requireCode(t, errdefs.Conflict, f.Volumes.Remove(ctx, f.at("/dir"), false))
	requireCode(t, errdefs.Invalid, f.Volumes.Remove(ctx, f.at("/"), true))
	requireCode(t, errdefs.Invalid, f.write("/b/inside", ""))
	requireCode(t, errdefs.Invalid, f.Volumes.Chmod(ctx, f.at("/b"), nil))
	requireCode(t, errdefs.Invalid, f.Volumes.Unpack(ctx, f.at("/"), strings.NewReader("not an archive")))
	requireCode(t, errdefs.DiskFull, f.Volumes.Write(ctx, f.at("/huge"), nil, nil, f.status().Size+1))

	require.NoError(t, f.Volumes.Move(ctx, f.at("/b"), "/dir/a", true))
	require.NoError(t, f.Volumes.Chmod(ctx, f.at("/dir/a"), new(uint32(0o600))))
	require.Equal(t, "two", f.read("data", "/dir/a"))
	entry, err := f.History.Stat(ctx, history.Target{Caller: f.Caller, Ref: "data", Path: "/dir/a", InVolume: true})
	require.NoError(t, err)
	require.EqualValues(t, 0o600, entry.GetMode())
}

func TestUnpackKeepsLinksAndDropsSetIDBits(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var body bytes.Buffer
	out := tar.NewWriter(&body)
	for _, header := range []*tar.Header{
		{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755},
		{Name: "bin/su", Typeflag: tar.TypeReg, Mode: 0o4755},
		{Name: "bin/hard", Typeflag: tar.TypeLink, Linkname: "bin/su"},
		{Name: "bin/soft", Typeflag: tar.TypeSymlink, Linkname: "su"},
		{Name: "bin/pipe", Typeflag: tar.TypeFifo},
	} {
		require.NoError(t, out.WriteHeader(header))
	}
	require.NoError(t, out.Close())
	require.NoError(t, f.Volumes.Unpack(t.Context(), f.at("/x"), &body))

	target := history.Target{Caller: f.Caller, Ref: "data", Path: "/x/bin", InVolume: true}
	entries, _, err := f.History.List(t.Context(), target, 1, 0, 10)
	require.NoError(t, err)
	modes := map[string]uint32{}
	for _, entry := range entries {
		modes[string(entry.GetPath())] = entry.GetMode()
	}
	require.Equal(t, map[string]uint32{"/x/bin/su": 0o755, "/x/bin/hard": 0o755, "/x/bin/soft": 0o777}, modes)
}

func TestAVolumeHasOneWriterOrManyReaders(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx := t.Context()
	tryCreate := func(readOnly bool) error {
		_, _, err := f.Lifecycle.Create(ctx, f.Caller, mounting(readOnly))
		return err
	}

	writer := f.Create(mounting(false))
	requireCode(t, errdefs.VolumeInUse, tryCreate(true))
	require.ErrorContains(t, tryCreate(false), "mounted writable in "+writer.ID)
	requireCode(t, errdefs.VolumeInUse, f.write("/a", "x"))
	requireCode(t, errdefs.VolumeInUse, f.Volumes.Delete(ctx, f.Caller, "data"))

	_, err := f.Lifecycle.Pause(ctx, f.Target(writer.ID))
	require.NoError(t, err)
	require.NoError(t, f.write("/a", "x"), "a paused sandbox does not block the API")
	requireCode(t, errdefs.VolumeInUse, tryCreate(true))

	require.NoError(t, f.Lifecycle.Delete(ctx, f.Caller, writer.ID))
	for range 4 {
		require.NoError(t, tryCreate(true))
	}
	require.Len(t, f.status().Sandboxes, 4)
	require.Regexp(t, `mounted read-only in \S+, \S+, \S+, others`, tryCreate(false).Error())
}

func TestEachChildOfAForkGetsItsOwnBranch(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	parent := f.Create(mounting(false))
	f.Run(parent.ID, "echo shared > /data/a")
	children, err := f.Lifecycle.Fork(t.Context(), f.Target(parent.ID), lifecycle.ForkRequest{Count: 2})
	require.NoError(t, err)

	f.Run(children[0].ID, "echo changed > /data/a")
	branch := children[0].Mounts[0].Volume
	require.Equal(t, "changed\n", f.read(branch, "/a"))
	require.Equal(t, "shared\n", f.read(children[1].Mounts[0].Volume, "/a"))
	require.Equal(t, "shared\n", f.read("data", "/a"))

	require.NoError(t, f.Lifecycle.Delete(t.Context(), f.Caller, children[0].ID))
	_, err = f.Volumes.Get(t.Context(), f.Caller, branch)
	requireCode(t, errdefs.VolumeNotFound, err)
}

func TestAFailedForkLeavesNoBranch(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		parent := f.Create(mounting(false))
		snap, err := f.Lifecycle.Snapshot(t.Context(), f.Target(parent.ID), lifecycle.SnapshotRequest{})
		require.NoError(t, err)

		f.Faults.FailAlways(controltest.StartGuest)
		for _, req := range []lifecycle.ForkRequest{{Count: 2}, {Count: 2, Snapshot: snap.ID}} {
			_, err := f.Lifecycle.Fork(t.Context(), f.Target(parent.ID), req)
			require.Error(t, err)
		}
		synctest.Wait()

		copies, err := filepath.Glob(filepath.Join(f.Volumes.Dir, "*"))
		require.NoError(t, err)
		require.Equal(t, []string{f.copyDir()}, copies)
		listed, err := f.Volumes.List(t.Context(), f.Caller, database.Page{Limit: 10})
		require.NoError(t, err)
		require.Len(t, listed, 1)
	})
}

func TestAForkOfASnapshotBranchesTheVolumeAsItWasThen(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	parent := f.Create(mounting(false))
	for _, filesOnly := range []bool{true, false} {
		f.Run(parent.ID, "echo then > /data/a")
		snap, err := f.Lifecycle.Snapshot(t.Context(), f.Target(parent.ID), lifecycle.SnapshotRequest{FilesOnly: filesOnly})
		require.NoError(t, err)
		f.Run(parent.ID, "echo now > /data/a")

		req := lifecycle.ForkRequest{Count: 1, Snapshot: snap.ID}
		children, err := f.Lifecycle.Fork(t.Context(), f.Target(parent.ID), req)
		require.NoError(t, err)
		require.Equal(t, "then\n", f.read(children[0].Mounts[0].Volume, "/a"))
		require.Equal(t, "now\n", f.read("data", "/a"))
	}
}

func TestWritesAreStoredInTheBackgroundAndAFailureIsShown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		box := f.Create(mounting(false))
		empty := f.status().Head

		f.Faults.FailAlways(controltest.PutPack)
		f.Run(box.ID, "echo one > /data/a")
		time.Sleep(10 * time.Second)
		require.Equal(t, empty, f.status().Head)
		require.NotEmpty(t, f.status().Unsaved)

		f.Faults.Disarm()
		time.Sleep(time.Minute)
		stored := f.status()
		require.NotEqual(t, empty, stored.Head)
		require.Empty(t, stored.Unsaved)

		time.Sleep(10 * time.Second)
		require.Equal(t, stored.Head, f.status().Head, "an unchanged volume gets no new version")
	})
}

// age makes a working copy look as if it was last used some time ago.
func age(t *testing.T, dir string, by time.Duration) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, path := range append(paths, dir) {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-by)))
	}
}

func TestAnIdleWorkingCopyIsEvictedUnlessARunnerHasIt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		box := f.Create(mounting(false))
		f.Run(box.ID, "echo kept > /data/a")
		time.Sleep(5 * time.Second)
		age(t, f.copyDir(), 2*time.Hour)
		time.Sleep(5 * time.Second)
		require.DirExists(t, f.copyDir())

		require.NoError(t, f.Lifecycle.Delete(t.Context(), f.Caller, box.ID))
		time.Sleep(5 * time.Second)
		age(t, f.copyDir(), 2*time.Hour)
		time.Sleep(5 * time.Second)
		require.NoDirExists(t, f.copyDir())
		require.Equal(t, "kept\n", f.Run(f.Create(mounting(true)).ID, "cat /data/a"))
	})
}

func TestAWorkingCopyWithoutARecordIsKeptLonger(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		dir := filepath.Join(f.Volumes.Dir, "unrecorded")
		require.NoError(t, os.MkdirAll(dir, 0o700))

		age(t, dir, 2*time.Hour)
		time.Sleep(5 * time.Second)
		require.DirExists(t, dir)
		age(t, dir, 4*time.Hour)
		time.Sleep(5 * time.Second)
		require.NoDirExists(t, dir)
	})
}

func TestAWorkingCopyThatLostWritesIsReplaced(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.write("/a", "old"))
	backup := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(backup, os.DirFS(f.copyDir())))
	require.NoError(t, f.write("/a", "new"))

	f.Stop()
	require.NoError(t, replaceDir(f.copyDir(), backup))
	f.Start()
	require.Equal(t, "new", f.Run(f.Create(mounting(true)).ID, "cat /data/a"))
}

func replaceDir(to, from string) error {
	if _, err := os.Stat(from); err != nil {
		return err
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return os.CopyFS(to, os.DirFS(from))
}
