//go:build amd64

package microvm

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The test process plays the monitor: it maps a file privately and writes to some of the pages.
func TestOnlyWrittenPagesAreCopied(t *testing.T) {
	const pages = 4100
	dir := t.TempDir()
	require.NoError(t, createSparseFile(filepath.Join(dir, "base"), pages*pageSize))
	base, err := os.OpenFile(filepath.Join(dir, "base"), os.O_RDWR, 0)
	require.NoError(t, err)
	defer base.Close()
	_, err = base.WriteAt([]byte("only read"), 5*pageSize)
	require.NoError(t, err)

	ram, err := unix.Mmap(int(base.Fd()), 0, pages*pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE)
	require.NoError(t, err)
	defer unix.Munmap(ram)
	require.Equal(t, "only read", string(ram[5*pageSize:][:9]))
	want := make([]byte, len(ram))
	// One run crosses the boundary between two batches, and the last run ends with the mapping.
	for _, page := range []int{0, 2, 3, 4095, 4096, pages - 1} {
		ram[page*pageSize] = 'w'
		want[page*pageSize] = 'w'
	}

	address, err := findMapping("/proc/self/maps", base)
	require.NoError(t, err)
	out, err := os.Create(filepath.Join(dir, "copy"))
	require.NoError(t, err)
	defer out.Close()
	require.NoError(t, copyWrittenPages(out, "/proc/self/", address, pages*pageSize))

	got, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}
