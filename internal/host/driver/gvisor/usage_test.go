package gvisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMemoryIsStillMeasuredDuringACheckpoint(t *testing.T) {
	const megabyte = 1 << 20
	create := func() *os.File {
		file, err := os.Create(filepath.Join(t.TempDir(), "file"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	g := &guest{sentryPID: os.Getpid(), memoryFile: create(), frozenMemory: frozenGauge{file: create()}}
	allocate := func(megabytes int) {
		_, err := g.memoryFile.Write(make([]byte, megabytes*megabyte))
		require.NoError(t, err)
	}
	requireMegabytes := func(want int) {
		t.Helper()
		memory, err := g.Memory()
		require.NoError(t, err)
		require.InDelta(t, want*megabyte, memory.Guest, megabyte/2)
	}
	allocate(2)
	require.NoError(t, g.frozenMemory.file.Truncate(10*megabyte))

	release := g.frozenMemory.hold()
	require.NoError(t, g.frozenMemory.file.Truncate(12*megabyte))
	requireMegabytes(12) // The two megabytes that are being moved count once.
	allocate(4)
	requireMegabytes(16)

	require.NoError(t, g.memoryFile.Truncate(0))
	release()
	requireMegabytes(12)
}
