package snapshot_test

import (
	"io/fs"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

func TestComparisonOverAnImage(t *testing.T) {
	t.Parallel()
	image := fstest.MapFS{
		"etc":          {Mode: fs.ModeDir},
		"etc/copied":   {Data: []byte("data")},
		"etc/edited":   {Data: []byte("text")},
		"etc/hostname": {},
		"etc/removed":  {},
		"opt":          {Mode: fs.ModeDir},
		"opt/hidden":   {},
		"var/log/old":  {},
	}
	special := func(entry *snapshotpb.Entry) frame {
		return func(w *layerstream.Writer) { _ = w.Entry(layerstream.Entry, entry) }
	}
	store := newTestStore(t)
	view := func(frames ...frame) *snapshot.View {
		view, err := store.open(t, store.mustBuild(t, nil, stream(frames...))).View(t.Context(), image)
		require.NoError(t, err)
		return view
	}
	from := view(dir(""), dir("opt"), file("opt/own"))
	to := view(
		dir(""), dir("etc"), file("etc/copied"), data, file("etc/edited"), data,
		special(&snapshotpb.Entry{Path: []byte("etc/hostname"), Mode: syscall.S_IFREG, Managed: true}), data,
		special(&snapshotpb.Entry{Path: []byte("etc/removed"), Removed: true}),
		special(&snapshotpb.Entry{Path: []byte("opt"), Mode: syscall.S_IFDIR, Opaque: true}), file("opt/own"),
		file("var"),
	)
	changes := func(comparison snapshot.Comparison) (paths []string) {
		comparison.From = from
		comparison.To = to
		require.NoError(t, comparison.Each(t.Context(), func(change snapshot.Change) error {
			paths = append(paths, change.Path())
			return nil
		}))
		return paths
	}

	all := []string{"/etc/edited", "/etc/removed", "/opt/hidden", "/var", "/var/log", "/var/log/old"}
	require.Equal(t, all, changes(snapshot.Comparison{}))
	require.Equal(t, all[4:], changes(snapshot.Comparison{Within: "/var/log"}))
	for i, start := range all {
		require.Equal(t, all[i:], changes(snapshot.Comparison{Start: start}))
	}
	require.Equal(t, all[5:], changes(snapshot.Comparison{Within: "/var/log", Start: "/var/log/a"}))
	require.Empty(t, changes(snapshot.Comparison{Within: "/etc", Start: "/opt"}))
	isRegular := func(_, after *snapshot.File) bool { return after.Is(syscall.S_IFREG) }
	require.Equal(t, []string{"/etc/copied"}, changes(snapshot.Comparison{Within: "/etc/copied", Also: isRegular}))

	to.Revert("/var")
	require.Equal(t, all[:3], changes(snapshot.Comparison{}))
}

func TestMountedViewHasThePathsOfItsMountPoint(t *testing.T) {
	t.Parallel()
	store := newTestStore(t)
	view, err := store.open(t, store.mustBuild(t, nil, baseStream)).MountedView(t.Context(), "/mnt/data")
	require.NoError(t, err)

	var paths []string
	require.NoError(t, view.Walk(t.Context(), view.Root(), 0, func(file *snapshot.File) error {
		paths = append(paths, file.Path)
		return nil
	}))
	require.Equal(t, []string{"mnt/data/a", "mnt/data/a/b", "mnt/data/link"}, paths)
	file, err := view.Find("/a/b", false)
	require.NoError(t, err)
	require.Equal(t, "mnt/data/a/b", file.Path)
}
