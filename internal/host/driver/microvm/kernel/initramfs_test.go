//go:build !unit

package kernel

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
)

// A guest whose ACPI tables are overwritten hangs without a message. Whether the initramfs reaches the tables
// depends on the sizes of the guest agent and the modules, so the test tries several sizes.
func TestTheInitramfsStaysClearOfTheACPITables(t *testing.T) {
	runtime, err := bundle.Unpack(t.TempDir())
	require.NoError(t, err)
	for moduleSize := 0; moduleSize < pageSize; moduleSize += 1000 {
		dir := t.TempDir()
		module := bytes.Repeat([]byte("m"), moduleSize)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "00-test.ko"), module, 0o644))
		out, err := os.Create(filepath.Join(dir, "initramfs"))
		require.NoError(t, err)
		require.NoError(t, writeInitramfs(out, runtime.BootImage, dir))
		require.NoError(t, out.Close())
		initramfs, err := os.ReadFile(out.Name())
		require.NoError(t, err)

		// This is where QEMU loads an initramfs, and where its firmware puts the tables.
		const ram = 228 << 20
		start := (ram - 1 - len(initramfs)) &^ (pageSize - 1)
		require.LessOrEqual(t, start+len(initramfs), ram-pageSize, "with a module of %d bytes", moduleSize)

		archive := cpio.NewReader(bytes.NewReader(initramfs))
		for range []string{"init", "the modules' directory", "the module"} {
			_, err := archive.Next()
			require.NoError(t, err)
		}
		unpacked, err := io.ReadAll(archive)
		require.NoError(t, err)
		require.Equal(t, module, unpacked)
	}
}
