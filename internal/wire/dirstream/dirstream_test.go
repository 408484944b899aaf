package dirstream_test

import (
	"bytes"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// writeOldFile creates a file whose modification time is old enough for its stamp to be reliable.
func writeOldFile(t *testing.T, root, name, content string) {
	t.Helper()
	path := filepath.Join(root, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
}

// readTree returns the type and the content of each entry under root.
func readTree(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(root, name))
		tree[name] = entry.Type().String() + string(content)
		return err
	}))
	return tree
}

// encode returns the stream that updates the tree at to from the tree at from.
func encode(t *testing.T, from, to string) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, dirstream.Send(&out, from, dirstream.Stamps(to)))
	return out.Bytes()
}

func TestCopyPreservesHolesAndThenSendsOnlyChanges(t *testing.T) {
	from := t.TempDir()
	to := filepath.Join(t.TempDir(), "copy")
	writeOldFile(t, from, "large", string(make([]byte, 1<<20))+"end")
	writeOldFile(t, from, "deep/er/\xff name", "text")
	writeOldFile(t, from, "gone/soon", "")
	writeOldFile(t, from, "holes", "start")
	require.NoError(t, os.Truncate(filepath.Join(from, "holes"), 64<<20))
	require.NoError(t, dirstream.Receive(bytes.NewReader(encode(t, from, to)), to, 2<<20))
	require.Equal(t, dirstream.Stamps(from)["holes"].Size, dirstream.Stamps(to)["holes"].Size)
	var stat syscall.Stat_t
	require.NoError(t, syscall.Stat(filepath.Join(to, "holes"), &stat))
	require.Less(t, stat.Blocks*512, int64(1<<20))

	require.NoError(t, os.RemoveAll(filepath.Join(from, "gone")))
	require.NoError(t, os.Remove(filepath.Join(from, "holes")))
	writeOldFile(t, from, "deep/new", "more")
	changes := encode(t, from, to)
	require.Less(t, len(changes), 1024)
	require.NoError(t, dirstream.Receive(bytes.NewReader(changes), to, 1<<20))
	require.Equal(t, dirstream.Stamps(from), dirstream.Stamps(to))
	require.NoDirExists(t, filepath.Join(to, "gone"))
}

func TestRecentlyModifiedFileIsSentAgainDespiteAnEqualStamp(t *testing.T) {
	from := t.TempDir()
	to := t.TempDir()
	at := time.Now().Add(time.Second)
	for _, content := range []string{"one", "two"} {
		writeOldFile(t, from, "file", content)
		require.NoError(t, os.Chtimes(filepath.Join(from, "file"), at, at))
		require.NoError(t, dirstream.Receive(bytes.NewReader(encode(t, from, to)), to, 1<<20))
		require.Equal(t, readTree(t, from), readTree(t, to))
	}
}

func TestBadStreamFailsAndWritesNothingOutsideTheRoot(t *testing.T) {
	from := t.TempDir()
	parent := t.TempDir()
	to := filepath.Join(parent, "copy")
	writeOldFile(t, from, "ab/file", "content")
	whole := encode(t, from, to)

	for n := range len(whole) {
		require.Error(t, dirstream.Receive(bytes.NewReader(whole[:n]), to, 1<<20), "cut at %d", n)
	}
	require.ErrorIs(t, dirstream.Receive(bytes.NewReader(whole), to, 4096), dirstream.ErrMalformed)
	for _, name := range []string{"../file", "/b/file"} {
		escaping := bytes.Replace(whole, []byte("ab/file"), []byte(name), 1)
		require.ErrorIs(t, dirstream.Receive(bytes.NewReader(escaping), to, 1<<20), dirstream.ErrMalformed)
	}

	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		_ = dirstream.Receive(bytes.NewReader(damaged), to, 1<<20)
		siblings, err := os.ReadDir(parent)
		require.NoError(t, err)
		require.LessOrEqual(t, len(siblings), 1)
		require.NoError(t, os.RemoveAll(to))
	}
}

func TestFilesToLeaveAreNeitherSentNorRemoved(t *testing.T) {
	from := t.TempDir()
	to := t.TempDir()
	writeOldFile(t, from, "dir/new", "new")
	writeOldFile(t, from, "dir/here", "large content")
	writeOldFile(t, from, "dir/elsewhere", "large content")
	writeOldFile(t, to, "dir/here", "the receiver's own")
	leave := []string{"dir/here", "dir/elsewhere"}

	var stream bytes.Buffer
	require.NoError(t, dirstream.Send(&stream, from, dirstream.Stamps(to, leave...)))
	require.NotContains(t, stream.String(), "large content")
	require.NoError(t, dirstream.Receive(&stream, to, 1<<20, leave...))
	require.Equal(t, map[string]string{
		".": "d---------", "dir": "d---------", "dir/new": "----------new", "dir/here": "----------the receiver's own",
	}, readTree(t, to))
}
