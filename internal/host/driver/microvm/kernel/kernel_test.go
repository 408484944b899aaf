//go:build slow

package kernel_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/test/harness"
)

func readFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

// bzImage wraps a compressed kernel in the least header that makes a bzImage.
func bzImage(payload []byte) []byte {
	image := make([]byte, 1024)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)))
	return append(append(image, payload...), "the decompressor"...)
}

// deb returns a Debian package that has the given files.
func deb(t *testing.T, files map[string][]byte) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for name, content := range files {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: "./" + name, Size: int64(len(content))}))
		_, err := w.Write(content)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())

	member := func(name, content string) string { return fmt.Sprintf("%-48s%-10d`\n%s", name, len(content), content) }
	const padding = "\n"
	return []byte("!<arch>\n" +
		member("debian-binary", "2.0\n") +
		member("control.tar", "odd") + padding +
		member("data.tar", data.String()))
}

func gzipped(t *testing.T, content []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.NoCompression)
	require.NoError(t, err)
	_, err = w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.Bytes()
}

// compressedModules returns the cached modules of a kernel by the paths at which a distribution would install them.
func compressedModules(t *testing.T, encoder *zstd.Encoder, dir string) map[string][]byte {
	t.Helper()
	names, _ := filepath.Glob(filepath.Join(dir, "*.ko"))
	require.NotEmpty(t, names)

	modules := map[string][]byte{}
	for _, name := range names {
		content := readFile(t, name)
		release := regexp.MustCompile(`vermagic=(\S+)`).FindSubmatch(content)[1]
		_, withoutNumber, _ := strings.Cut(filepath.Base(name), "-")
		modules[fmt.Sprintf("usr/lib/modules/%s/kernel/%s.zst", release, withoutNumber)] = encoder.EncodeAll(content, nil)
	}
	return modules
}

// The test repacks Debian's kernel in each supported form, and expects to get the same boot files back.
func TestMicroVMKernelsInEveryForm(t *testing.T) {
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	original, err := kernel.Source{Cache: harness.Cache(), BootImage: runtime.BootImage}.BootFiles(t.Context())
	require.NoError(t, err)
	vmlinux := readFile(t, original.Kernel)

	root := t.TempDir()
	install := func(name string, content []byte) (microvm.BootFiles, error) {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, content, 0o644))
		return kernel.Source{Cache: t.TempDir(), File: path, BootImage: runtime.BootImage}.BootFiles(t.Context())
	}

	// This also leaves the modules under root, where the kernels in root/boot will find them.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	require.NoError(t, err)
	packageFiles := compressedModules(t, encoder, filepath.Dir(original.Kernel))
	for name, content := range packageFiles {
		_, err := install(name, content)
		require.ErrorContains(t, err, "not a whole Linux kernel")
	}

	zstdImage := bzImage(append(encoder.EncodeAll(vmlinux, nil), "size"...))
	packageFiles["boot/vmlinuz-1"] = zstdImage
	forms := map[string][]byte{
		"boot/vmlinux":   vmlinux,
		"boot/zstd":      zstdImage,
		"boot/gzip":      bzImage(gzipped(t, vmlinux)),
		"a/b/kernel.deb": deb(t, packageFiles),
	}
	for name, content := range forms {
		got, err := install(name, content)
		require.NoError(t, err, name)
		require.True(t, bytes.Equal(vmlinux, readFile(t, got.Kernel)), name)
		require.True(t, bytes.Equal(readFile(t, original.Initramfs), readFile(t, got.Initramfs)), name)
	}

	damaged := []struct {
		content []byte
		cause   string
	}{
		{nil, "not a whole Linux kernel"},
		{vmlinux[:len(vmlinux)/2], "not a whole Linux kernel"},
		{zstdImage[:len(zstdImage)/2], "cut short"},
		{deb(t, packageFiles)[:9999], "cut short"},
		{deb(t, nil), "has no kernel"},
	}
	for _, file := range damaged {
		_, err := install("bad", file.content)
		require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), err)
		require.ErrorContains(t, err, file.cause)
	}
}
