package snapshot_test

import (
	"bytes"
	"io"
	"path"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/errdefs"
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

func numbered(name string, mode uint32, inode uint64) frame {
	return func(w *layerstream.Writer) {
		_ = w.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte(name), Mode: mode, Inode: inode})
	}
}

func reference(kind layerstream.Kind, name string, inode uint64) frame {
	return func(w *layerstream.Writer) { _ = w.Entry(kind, &snapshotpb.Entry{Path: []byte(name), Inode: inode}) }
}

func same(name string, inode uint64) frame     { return reference(layerstream.Same, name, inode) }
func sameTree(name string, inode uint64) frame { return reference(layerstream.SameTree, name, inode) }

func keep(length int64) frame { return func(w *layerstream.Writer) { _ = w.Keep(length) } }

func stream(frames ...frame) []byte {
	var out bytes.Buffer
	w := layerstream.NewWriter(&out)
	for _, write := range frames {
		write(w)
	}
	_ = w.Close(nil)
	return out.Bytes()
}

// The inodes of baseStream.
const (
	rootInode = iota + 1
	dirInode
	fileInode
	linkInode
	unknownInode
)

// baseStream is the base of the streams below. Its file has 4 bytes, a hole and 4 more bytes.
var baseStream = stream(
	numbered("", syscall.S_IFDIR, rootInode),
	numbered("a", syscall.S_IFDIR, dirInode),
	numbered("a/b", syscall.S_IFREG, fileInode), data, hugeHole, data,
	numbered("link", syscall.S_IFLNK, linkInode),
)

func baseFile(name string) frame { return numbered(name, syscall.S_IFREG, fileInode) }

var validDeltas = [][]byte{
	stream(sameTree("", rootInode)),
	stream(same("", rootInode), sameTree("b", dirInode), same("c", linkInode)),
	stream(dir(""), same("a", dirInode), baseFile("a/c"), keep(2), data, keep(1<<62), keep(2), data),
}

// unusableDeltas refer to something that the base lacks.
var unusableDeltas = map[string][]byte{
	"unknown file":           stream(dir(""), same("a", unknownInode)),
	"unknown directory":      stream(dir(""), sameTree("a", unknownInode)),
	"unknown root":           stream(sameTree("", unknownInode)),
	"subtree that is a file": stream(dir(""), sameTree("a", fileInode)),
	"keep of unknown file":   stream(dir(""), numbered("a", syscall.S_IFREG, unknownInode), keep(1)),
	"keep of a directory":    stream(dir(""), numbered("a", syscall.S_IFREG, dirInode), keep(1)),
	"keep past the end":      stream(dir(""), baseFile("a"), keep(1<<62+9)),
}

var validStream = stream(dir(""), dir("a"), file("a/b"), data, hugeHole, data, file("a.b"), symlink("link"))

// invalidStreams describe no real file system, so only a compromised guest could send them.
var invalidStreams = map[string][]byte{
	"no root":                      stream(file("a")),
	"no entries":                   stream(),
	"second root":                  stream(dir(""), dir("")),
	"path with ..":                 stream(dir(""), dir(".."), file("../x")),
	"absolute path":                stream(dir(""), file("/etc")),
	"empty path element":           stream(dir(""), dir("a"), file("a//b")),
	"duplicate name":               stream(dir(""), symlink("a"), dir("a")),
	"file below a symlink":         stream(dir(""), symlink("a"), file("a/b")),
	"file without its directory":   stream(dir(""), file("a/b")),
	"return to a directory":        stream(dir(""), dir("a"), dir("b"), file("a/c")),
	"NUL in a name":                stream(dir(""), file("a\x00")),
	"no file type":                 stream(dir(""), entry("a", 0)),
	"content of a directory":       stream(dir(""), data),
	"content before any entry":     stream(data),
	"size that overflows":          stream(dir(""), file("a"), hugeHole, hugeHole),
	"frame of a terabyte":          {byte(layerstream.Data), 0x80, 0x80, 0x80, 0x80, 0x80, 0x20},
	"truncated stream":             validStream[:len(validStream)-2],
	"file added to a subtree":      stream(dir(""), sameTree("a", dirInode), file("a/c")),
	"file added to the whole tree": stream(sameTree("", rootInode), file("z")),
	"subtree out of order":         stream(dir(""), file("b"), sameTree("a", dirInode)),
	"subtree below a symlink":      stream(dir(""), symlink("a"), sameTree("a/b", dirInode)),
	"subtree named ..":             stream(dir(""), sameTree("..", dirInode)),
	"subtree copied twice":         stream(dir(""), sameTree("b", dirInode), sameTree("c", dirInode)),
	"root as a subtree":            stream(dir(""), sameTree("a", rootInode)),
	"subtree as the root":          stream(sameTree("", dirInode)),
	"content of a subtree":         stream(dir(""), sameTree("a", dirInode), data),
	"content of a reference":       stream(dir(""), same("a", fileInode), keep(1)),
	"keep in a directory":          stream(dir(""), keep(1)),
	"keep that overflows":          stream(dir(""), baseFile("a"), hugeHole, keep(1<<62)),
	"file kept twice":              stream(dir(""), baseFile("a"), keep(1), baseFile("b"), keep(1)),
}

func TestBuildRejectsInvalidStreams(t *testing.T) {
	t.Parallel()
	store := newTestStore(t)
	store.mustBuild(t, nil, validStream)
	base := store.mustBuild(t, nil, baseStream)
	for _, stream := range validDeltas {
		store.mustBuild(t, base, stream)
		_, err := store.build(t, nil, stream)
		require.ErrorIs(t, err, snapshot.ErrUnusableBase)
	}
	for name, stream := range invalidStreams {
		_, err := store.build(t, base, stream)
		require.True(t, errdefs.Is(err, errdefs.Internal), "%s: %v", name, err)
	}
	for name, stream := range unusableDeltas {
		_, err := store.build(t, base, stream)
		require.ErrorIs(t, err, snapshot.ErrUnusableBase, name)
	}
}

// FuzzBuild checks that every stream which Build accepts gives a well-formed tree that can be replayed.
func FuzzBuild(f *testing.F) {
	f.Add(validStream)
	for _, stream := range validDeltas {
		f.Add(stream)
	}
	for _, streams := range []map[string][]byte{invalidStreams, unusableDeltas} {
		for _, stream := range streams {
			f.Add(stream)
		}
	}
	store := newTestStore(f)
	base := store.mustBuild(f, nil, baseStream)
	f.Fuzz(func(t *testing.T, stream []byte) {
		built, err := store.build(t, base, stream)
		if err != nil {
			return
		}
		stored := store.open(t, built)
		entries, err := stored.Entries(t.Context())
		require.NoError(t, err)
		require.Len(t, entries, int(built.Entries))

		modes := map[string]uint32{}
		for i, entry := range entries {
			name := "/" + string(entry.GetPath())
			require.Equal(t, path.Clean(name), name)
			require.NotContains(t, modes, name)
			require.True(t, i == 0 || modes[path.Dir(name)]&syscall.S_IFMT == syscall.S_IFDIR)
			modes[name] = entry.GetMode()
		}
		require.NoError(t, stored.Replay(t.Context(), io.Discard))
		store.purge(t, built)
	})
}
