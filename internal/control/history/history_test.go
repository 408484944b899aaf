package history_test

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// fixture is a control plane with one running sandbox.
type fixture struct {
	*controltest.Plane

	t   *testing.T
	box *sandbox.Sandbox
}

func newFixture(t *testing.T, script string) *fixture {
	t.Helper()
	plane := controltest.New(t)
	f := &fixture{Plane: plane, t: t, box: plane.Create(lifecycle.Request{})}
	f.Run(f.box.ID, script)
	return f
}

func (f *fixture) snapshot() string {
	f.t.Helper()
	snap, err := f.Lifecycle.Snapshot(f.t.Context(), f.Target(f.box.ID), lifecycle.SnapshotRequest{FilesOnly: true})
	require.NoError(f.t, err)
	return snap.ID
}

// changes returns a page, and its changes as "TYPE PATH". The default limit is large.
func (f *fixture) changes(query history.Query) (*history.Changes, []string) {
	f.t.Helper()
	query.Limit = cmp.Or(query.Limit, 100)
	page, err := f.History.Changes(f.t.Context(), f.Target(f.box.ID), query)
	require.NoError(f.t, err)
	var lines []string
	for _, change := range page.Items {
		lines = append(lines, change.Type()+" "+string(cmp.Or(change.After, change.Before).GetPath()))
	}
	return page, lines
}

func requireCode(t *testing.T, code errdefs.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errdefs.From(err).Code, err.Error())
}

func TestChangesAreCountedFromTheCreationOrFromASnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo one > a; echo gone > b")
	first := f.snapshot()
	f.Run(f.box.ID, "echo two > a; rm b; echo new > c")

	_, lines := f.changes(history.Query{})
	require.Equal(t, []string{"added /home/user/a", "added /home/user/c"}, lines)
	_, lines = f.changes(history.Query{To: first})
	require.Equal(t, []string{"added /home/user/a", "added /home/user/b"}, lines)

	page, lines := f.changes(history.Query{From: first, Diffs: true})
	require.Equal(t, []string{"changed /home/user/a", "removed /home/user/b", "added /home/user/c"}, lines)
	require.Equal(t, first, page.From)
	require.Contains(t, page.Items[0].Diff, "-one\n+two\n")
}

func TestChangesArePagedAndFiltered(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "touch a b c; mkdir dir")
	require.NoError(t, f.Guest(f.box.ID).WriteFile("/home/user/dir/binary", "\x00\x01"))
	require.NoError(t, f.Guest(f.box.ID).Symlink("/home/user", "/tmp/link"))

	page, lines := f.changes(history.Query{At: history.Position{Skip: 1}, Limit: 2})
	require.Equal(t, []string{"added /home/user/b", "added /home/user/c"}, lines)
	require.True(t, page.More)

	page, lines = f.changes(history.Query{Path: "/tmp/link/dir/binary", Diffs: true})
	require.Equal(t, []string{"added /home/user/dir/binary"}, lines)
	require.True(t, page.Items[0].Binary)
	require.False(t, page.More)

	_, lines = f.changes(history.Query{Path: "~", Except: func(_ string, isDir bool) bool { return !isDir }})
	require.Equal(t, []string{"added /home/user/dir"}, lines)
}

func TestASnapshotOfAnUnrelatedSandboxCannotBeCompared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "touch a")
	other := f.Create(lifecycle.Request{})
	_, err := f.History.Changes(t.Context(), f.Target(other.ID), history.Query{From: f.snapshot(), Limit: 1})
	requireCode(t, errdefs.Invalid, err)
}

func TestChangesIncludeVolumesButNotTheirMountPoints(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "true")
	_, err := f.Volumes.Create(t.Context(), f.Caller, volumes.Request{Name: "data"})
	require.NoError(t, err)
	old := volumes.Target{Caller: f.Caller, Ref: "data", Path: "/old"}
	require.NoError(t, f.Volumes.Write(t.Context(), old, nil, strings.NewReader("x"), 1))
	f.box = f.Create(lifecycle.Request{Mounts: []sandbox.Mount{{Volume: "data", Path: "/mnt/data"}}})

	f.Run(f.box.ID, "touch /mnt/data/first")
	first := f.snapshot()
	f.Run(f.box.ID, "touch /mnt/data/second")

	_, lines := f.changes(history.Query{})
	require.Equal(t, []string{"added /mnt/data/first", "added /mnt/data/second"}, lines)
	_, lines = f.changes(history.Query{From: first})
	require.Equal(t, []string{"added /mnt/data/second"}, lines)
}

func TestFilesAreReadFromASnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo -n hello > a; touch b c")
	require.NoError(t, f.Guest(f.box.ID).Symlink("a", "/home/user/link"))
	ctx := t.Context()
	snapshotID := f.snapshot()
	f.Run(f.box.ID, "rm a")
	at := func(path string) history.Target { return history.Target{Caller: f.Caller, Ref: snapshotID, Path: path} }
	read := func(path string, offset, length int64) (string, error) {
		var out strings.Builder
		err := f.History.Read(ctx, at(path), offset, length, func(length, size int64) io.Writer {
			fmt.Fprintf(&out, "%d of %d:", length, size)
			return &out
		})
		return out.String(), err
	}

	t.Run("ranges", func(t *testing.T) {
		for want, span := range map[string][2]int64{"5 of 5:hello": {0, 0}, "2 of 5:el": {1, 2}, "0 of 5:": {9, 0}} {
			got, err := read("link", span[0], span[1])
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
	t.Run("stat", func(t *testing.T) {
		entry, err := f.History.Stat(ctx, at("~/link"))
		require.NoError(t, err)
		require.Equal(t, "a", string(entry.GetLinkTarget()))
		entry, err = f.History.Stat(ctx, at("a"))
		require.NoError(t, err)
		require.Equal(t, "user", entry.GetOwner())
	})
	t.Run("list", func(t *testing.T) {
		entries, more, err := f.History.List(ctx, at("~"), 1, 1, 2)
		require.NoError(t, err)
		require.True(t, more)
		require.Len(t, entries, 2)
		require.Equal(t, "/home/user/b", string(entries[0].GetPath()))
	})
	t.Run("archive includes the template's files", func(t *testing.T) {
		var archive bytes.Buffer
		require.NoError(t, f.History.Archive(ctx, at("/etc"), &archive))
		header, err := tar.NewReader(&archive).Next()
		require.NoError(t, err)
		require.Equal(t, "group", header.Name)
	})
	t.Run("wrong type", func(t *testing.T) {
		_, err := read("/etc", 0, 0)
		requireCode(t, errdefs.Invalid, err)
		requireCode(t, errdefs.Invalid, f.History.Archive(ctx, at("a"), io.Discard))
		_, err = read("absent", 0, 0)
		requireCode(t, errdefs.FileNotFound, err)
	})
}

func TestOnlyReadsOfContentAreAudited(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "touch a")
	target := history.Target{Caller: f.Caller, Ref: f.snapshot(), Path: "~"}
	_, _, err := f.History.List(t.Context(), target, 1, 0, 10)
	require.NoError(t, err)
	require.NoError(t, f.History.Archive(t.Context(), target, io.Discard))

	events, err := f.Log.List(t.Context(), f.Caller, auditlog.Query{Types: []string{string(audit.SnapshotRead)}}, 10)
	require.NoError(t, err)
	require.Len(t, events, 1)
}
