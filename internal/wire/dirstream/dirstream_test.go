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

func write(t *testing.T, root, name, content string) {
	t.Helper()
	path := filepath.Join(root, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
}

func read(t *testing.T, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(root, name))
		tree[name] = entry.Type().String() + string(content)
		return err
	}))
	return tree
}

func stream(t *testing.T, from, to string) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, dirstream.Send(&out, from, dirstream.Stamps(to)))
	return out.Bytes()
}

func TestATreeArrivesWithItsHolesAndThenOnlyItsChanges(t *testing.T) {
	from := t.TempDir()
	to := filepath.Join(t.TempDir(), "copy")
	write(t, from, "large", string(make([]byte, 1<<20))+"end")
	write(t, from, "deep/er/\xff name", "text")
	write(t, from, "gone/soon", "")
	write(t, from, "holes", "start")
	require.NoError(t, os.Truncate(filepath.Join(from, "holes"), 64<<20))
	require.NoError(t, dirstream.Receive(bytes.NewReader(stream(t, from, to)), to, 2<<20))
	require.Equal(t, dirstream.Stamps(from)["holes"].Size, dirstream.Stamps(to)["holes"].Size)
	var stat syscall.Stat_t
	require.NoError(t, syscall.Stat(filepath.Join(to, "holes"), &stat))
	require.Less(t, stat.Blocks*512, int64(1<<20))

	require.NoError(t, os.RemoveAll(filepath.Join(from, "gone")))
	require.NoError(t, os.Remove(filepath.Join(from, "holes")))
	write(t, from, "deep/new", "more")
	changes := stream(t, from, to)
	require.Less(t, len(changes), 1024)
	require.NoError(t, dirstream.Receive(bytes.NewReader(changes), to, 1<<20))
	require.Equal(t, dirstream.Stamps(from), dirstream.Stamps(to))
	require.NoDirExists(t, filepath.Join(to, "gone"))
}

func TestAFileThatChangesWithinItsClocksTickIsSentAgain(t *testing.T) {
	from := t.TempDir()
	to := t.TempDir()
	at := time.Now().Add(time.Second)
	for _, content := range []string{"one", "two"} {
		write(t, from, "file", content)
		require.NoError(t, os.Chtimes(filepath.Join(from, "file"), at, at))
		require.NoError(t, dirstream.Receive(bytes.NewReader(stream(t, from, to)), to, 1<<20))
		require.Equal(t, read(t, from), read(t, to))
	}
}

func TestABadStreamFailsAndStaysInItsFolder(t *testing.T) {
	from := t.TempDir()
	around := t.TempDir()
	to := filepath.Join(around, "copy")
	write(t, from, "ab/file", "content")
	whole := stream(t, from, to)
	for n := range len(whole) {
		require.Error(t, dirstream.Receive(bytes.NewReader(whole[:n]), to, 1<<20), "cut at %d", n)
	}
	require.ErrorIs(t, dirstream.Receive(bytes.NewReader(whole), to, 4096), dirstream.ErrMalformed)
	for _, name := range []string{"../file", "/b/file"} {
		require.ErrorIs(t, dirstream.Receive(bytes.NewReader(bytes.Replace(whole, []byte("ab/file"), []byte(name), 1)), to, 1<<20), dirstream.ErrMalformed)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		damaged := bytes.Clone(whole)
		damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		_ = dirstream.Receive(bytes.NewReader(damaged), to, 1<<20)
		beside, err := os.ReadDir(around)
		require.NoError(t, err)
		require.LessOrEqual(t, len(beside), 1)
		require.NoError(t, os.RemoveAll(to))
	}
}
