package snapshot_test

import (
	"bytes"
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

// frame writes one frame of a test stream.
type frame func(*layerstream.Writer)

func entry(name string, mode uint32) frame {
	return func(w *layerstream.Writer) {
		_ = w.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(name), Mode: mode})
	}
}

func dir(name string) frame     { return entry(name, syscall.S_IFDIR) }
func file(name string) frame    { return entry(name, syscall.S_IFREG) }
func symlink(name string) frame { return entry(name, syscall.S_IFLNK) }

func data(w *layerstream.Writer)     { _ = w.Frame(layerstream.Data, []byte("data")) }
func hugeHole(w *layerstream.Writer) { _ = w.Hole(1 << 62) }

func sameAsUnknownInode(w *layerstream.Writer) {
	_ = w.Entry(layerstream.Same, &snapshotpb.Entry{Path: []byte("a"), Inode: 9})
}

func stream(frames ...frame) []byte {
	var out bytes.Buffer
	w := layerstream.NewWriter(&out)
	for _, write := range frames {
		write(w)
	}
	_ = w.Close(nil)
	return out.Bytes()
}

var validStream = stream(dir(""), dir("a"), file("a/b"), data, hugeHole, data, file("a.b"), symlink("link"))

// invalidStreams describe no real file system, so only a compromised guest could send them.
var invalidStreams = map[string][]byte{
	"no root":                    stream(file("a")),
	"no entries":                 stream(),
	"second root":                stream(dir(""), dir("")),
	"path with ..":               stream(dir(""), dir(".."), file("../x")),
	"absolute path":              stream(dir(""), file("/etc")),
	"empty path element":         stream(dir(""), dir("a"), file("a//b")),
	"duplicate name":             stream(dir(""), symlink("a"), dir("a")),
	"file below a symlink":       stream(dir(""), symlink("a"), file("a/b")),
	"file without its directory": stream(dir(""), file("a/b")),
	"return to a directory":      stream(dir(""), dir("a"), dir("b"), file("a/c")),
	"NUL in a name":              stream(dir(""), file("a\x00")),
	"no file type":               stream(dir(""), entry("a", 0)),
	"content of a directory":     stream(dir(""), data),
	"content before any entry":   stream(data),
	"size that overflows":        stream(dir(""), file("a"), hugeHole, hugeHole),
	"frame of a terabyte":        {byte(layerstream.Data), 0x80, 0x80, 0x80, 0x80, 0x80, 0x20},
	"truncated stream":           validStream[:len(validStream)-2],
	"inode not in the base":      stream(dir(""), sameAsUnknownInode),
}

type testStore struct {
	db     *database.DB
	chunks *chunk.Store
}

func newTestStore(tb testing.TB) *testStore {
	tb.Helper()
	ctx := tb.Context()
	db, err := database.OpenSQLite(ctx, filepath.Join(tb.TempDir(), "db"))
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	require.NoError(tb, db.InsertTeam(ctx, &apikey.Team{ID: "team"}))

	chunks := &chunk.Store{Bucket: blob.Directory(tb.TempDir()), DB: db}
	require.NoError(tb, chunks.EnsureLabel(ctx, "owner"))
	return &testStore{db: db, chunks: chunks}
}

// build stores a stream as a snapshot and opens it. It returns Build's error, and fails the test on any other error.
func (s *testStore) build(t *testing.T, stream []byte) (*snapshot.Stored, error) {
	t.Helper()
	ctx := t.Context()
	id := ids.New(ids.Snapshot)
	key, err := chunk.NewKey(id, "team", []byte("secret"))
	require.NoError(t, err)
	w, err := s.chunks.NewWriter(ctx, key)
	require.NoError(t, err)
	defer w.Close()

	tree, err := snapshot.Build(w, bytes.NewReader(stream), nil)
	if err != nil {
		return nil, err
	}
	manifestID, err := snapshot.WriteManifest(w, &snapshotpb.Manifest{Pages: tree.Pages})
	require.NoError(t, err)
	require.NoError(t, w.Commit(func(usage *database.PackUsage, _ int64) error {
		return s.db.Commit(ctx, database.ChangeSet{Snapshot: &sandbox.Snapshot{ID: id, Team: "team"}, PackUsage: usage})
	}))

	reader, err := s.chunks.NewReader(ctx, key)
	require.NoError(t, err)
	stored, err := snapshot.Open(ctx, reader, manifestID)
	require.NoError(t, err)
	return stored, nil
}

func TestBuildRejectsInvalidStreams(t *testing.T) {
	t.Parallel()
	store := newTestStore(t)
	_, err := store.build(t, validStream)
	require.NoError(t, err)
	for name, stream := range invalidStreams {
		_, err := store.build(t, stream)
		require.Error(t, err, name)
	}
}

// FuzzBuild checks that every stream which Build accepts gives a well-formed tree that can be replayed.
func FuzzBuild(f *testing.F) {
	f.Add(validStream)
	for _, stream := range invalidStreams {
		f.Add(stream)
	}
	store := newTestStore(f)
	f.Fuzz(func(t *testing.T, stream []byte) {
		stored, err := store.build(t, stream)
		if err != nil {
			return
		}
		entries, err := stored.Entries(t.Context())
		require.NoError(t, err)

		modes := map[string]uint32{}
		for i, entry := range entries {
			name := "/" + string(entry.GetPath())
			require.Equal(t, path.Clean(name), name)
			require.NotContains(t, modes, name)
			require.True(t, i == 0 || modes[path.Dir(name)]&syscall.S_IFMT == syscall.S_IFDIR)
			modes[name] = entry.GetMode()
		}
		require.NoError(t, stored.Replay(t.Context(), io.Discard))
	})
}
