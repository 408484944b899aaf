package snapshot_test

import (
	"bytes"
	"errors"
	"io"
	"path"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

type frame func(*layerstream.Writer)

func entry(name string, mode uint32) frame {
	return func(w *layerstream.Writer) {
		_ = w.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(name), Mode: mode})
	}
}

func dir(name string) frame      { return entry(name, syscall.S_IFDIR) }
func file(name string) frame     { return entry(name, syscall.S_IFREG) }
func data(w *layerstream.Writer) { _ = w.Frame(layerstream.Data, []byte("data")) }
func huge(w *layerstream.Writer) { _ = w.Hole(1 << 62) }

func stream(frames ...frame) []byte {
	var out bytes.Buffer
	w := layerstream.NewWriter(&out)
	for _, f := range frames {
		f(w)
	}
	_ = w.Close(nil)
	return out.Bytes()
}

var (
	honest = stream(dir(""), dir("a"), file("a/b"), data, huge, data, file("a.b"), entry("link", syscall.S_IFLNK))
	// lies are what no guest's files could be.
	lies = map[string][]byte{
		"no root":               stream(file("a")),
		"nothing":               stream(),
		"a second root":         stream(dir(""), dir("")),
		"a way up":              stream(dir(""), dir(".."), file("../x")),
		"an absolute path":      stream(dir(""), file("/etc")),
		"an empty step":         stream(dir(""), dir("a"), file("a//b")),
		"a name twice":          stream(dir(""), entry("a", syscall.S_IFLNK), dir("a")),
		"a file below a link":   stream(dir(""), entry("a", syscall.S_IFLNK), file("a/b")),
		"a file with no folder": stream(dir(""), file("a/b")),
		"back to a folder":      stream(dir(""), dir("a"), dir("b"), file("a/c")),
		"a NUL":                 stream(dir(""), file("a\x00")),
		"no kind":               stream(dir(""), entry("a", 0)),
		"content of a folder":   stream(dir(""), data),
		"content of nothing":    stream(data),
		"a size that overflows": stream(dir(""), file("a"), huge, huge),
		"a frame of a terabyte": {byte(layerstream.Data), 0x80, 0x80, 0x80, 0x80, 0x80, 0x20},
		"a stream that is cut":  honest[:len(honest)-2],
		"what no base ever had": stream(dir(""), func(w *layerstream.Writer) {
			_ = w.Entry(layerstream.Same, &snapshotpb.Entry{Path: []byte("a"), Inode: 9})
		}),
	}
)

// builder returns what stores a stream and opens the snapshot that it makes.
func builder(tb testing.TB) func([]byte) (*snapshot.Stored, error) {
	tb.Helper()
	ctx := tb.Context()
	db, err := database.OpenSQLite(ctx, filepath.Join(tb.TempDir(), "db"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	require.NoError(tb, db.InsertTeam(ctx, &apikey.Team{ID: "team"}))
	chunks := &chunk.Store{Bucket: blob.Directory(tb.TempDir()), DB: db}
	require.NoError(tb, chunks.EnsureLabel(ctx, "owner"))
	return func(stream []byte) (*snapshot.Stored, error) {
		id := ids.New(ids.Snapshot)
		key, _ := chunk.NewKey(id, "team", []byte("secret"))
		w, err := chunks.NewWriter(ctx, key)
		if err != nil {
			return nil, err
		}
		defer w.Close()
		tree, err := snapshot.Build(w, bytes.NewReader(stream), nil)
		if err != nil {
			return nil, err
		}
		manifest, err := snapshot.WriteManifest(w, &snapshotpb.Manifest{Pages: tree.Pages})
		err = errors.Join(err, w.Commit(func(usage *database.PackUsage, _ int64) error {
			return db.Commit(ctx, database.ChangeSet{Snapshot: &sandbox.Snapshot{ID: id, Team: "team"}, PackUsage: usage})
		}))
		reader, _ := chunks.NewReader(ctx, key)
		stored, openErr := snapshot.Open(ctx, reader, manifest)
		return stored, errors.Join(err, openErr)
	}
}

func TestAGuestThatLiesStoresNothing(t *testing.T) {
	build := builder(t)
	_, err := build(honest)
	require.NoError(t, err)
	for lie, stream := range lies {
		_, err := build(stream)
		require.Error(t, err, lie)
	}
}

// Whatever is accepted is a tree, and can be sent back.
func FuzzBuild(f *testing.F) {
	f.Add(honest)
	for _, stream := range lies {
		f.Add(stream)
	}
	build := builder(f)
	f.Fuzz(func(t *testing.T, stream []byte) {
		stored, err := build(stream)
		if err != nil {
			return
		}
		entries, err := stored.Entries(t.Context())
		require.NoError(t, err)
		modes := map[string]uint32{}
		for i, e := range entries {
			name := "/" + string(e.GetPath())
			require.Equal(t, path.Clean(name), name)
			require.NotContains(t, modes, name)
			require.True(t, i == 0 || modes[path.Dir(name)]&syscall.S_IFMT == syscall.S_IFDIR)
			modes[name] = e.GetMode()
		}
		require.NoError(t, stored.Replay(t.Context(), io.Discard))
	})
}
