package overlay

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// A first pass meets a file under two names, and between the two visits the first name is replaced. gVisor raises no
// event for the file then, so nothing would stop a last pass from repeating the second directory. But those frames
// refer to content that came with the first name, which the last pass no longer sends.
func TestADirectoryThatRefersToAnEarlierNameIsNeverRepeated(t *testing.T) {
	root := t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	for _, dir := range []string{"first", "second", "unrelated"} {
		require.NoError(t, os.Mkdir(in(dir), 0o755))
	}
	require.NoError(t, os.WriteFile(in("first/file"), []byte("content"), 0o644))
	require.NoError(t, os.Link(in("first/file"), in("second/file")))

	rootDir, err := os.Open(root)
	require.NoError(t, err)
	defer rootDir.Close()
	rootFD := int(rootDir.Fd())
	s := &scanner{
		out:           layerstream.NewWriter(io.Discard),
		history:       &history{},
		recording:     newPassRecord("snapshot", 1),
		sentHardLinks: map[uint64]bool{},
		buffer:        make([]byte, blockSize),
	}
	_, err = s.history.beginScan(rootFD, "")
	require.NoError(t, err)
	repeatable := func(dir string) bool {
		before := len(s.recording.subtrees)
		require.NoError(t, s.visit(t.Context(), location{dirFD: rootFD, name: dir, path: dir}))
		return len(s.recording.subtrees) > before
	}

	require.False(t, repeatable("first"))
	require.NoError(t, os.Remove(in("first/file")))
	require.False(t, repeatable("second"))
	require.True(t, repeatable("unrelated"))
}
