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
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/host/bundle"
	"github.com/paddock-run/paddock/internal/host/driver/microvm/kernel"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/test/harness"
)

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return content
}

func bzImage(payload []byte) []byte {
	image := make([]byte, 1024)
	image[0x1f1] = 1
	copy(image[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(image[0x24c:], uint32(len(payload)))
	return append(append(image, payload...), "the decompressor"...)
}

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
	return fmt.Appendf(nil, "!<arch>\n%-48s%-10d`\n2.0\n%-48s%-10d`\nodd\n%-48s%-10d`\n%s", "debian-binary", 4, "control.tar", 3, "data.tar", data.Len(), data.Bytes())
}

// Debian's kernel is packed again in each form, and must come out as it went in.
func TestMicroVMKernelsInEveryForm(t *testing.T) {
	runtime, err := bundle.Unpack(harness.Cache())
	require.NoError(t, err)
	path, initramfs, err := kernel.Source{Cache: harness.Cache(), BootImage: runtime.BootImage}.Provide(t.Context())
	require.NoError(t, err)
	elf := read(t, path)
	root := t.TempDir()
	var gzipped bytes.Buffer
	w, _ := gzip.NewWriterLevel(&gzipped, gzip.NoCompression)
	_, _ = w.Write(elf)
	require.NoError(t, w.Close())
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	packed := bzImage(append(encoder.EncodeAll(elf, nil), "size"...))

	files := map[string][]byte{"boot/vmlinuz-1": packed}
	modules, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*.ko"))
	require.NotEmpty(t, modules)
	for _, name := range modules {
		release := regexp.MustCompile(`vermagic=(\S+)`).FindSubmatch(read(t, name))[1]
		files[fmt.Sprintf("usr/lib/modules/%s/kernel/%s.zst", release, filepath.Base(name)[3:])] = encoder.EncodeAll(read(t, name), nil)
	}
	provide := func(name string, content []byte) (string, string, error) {
		name = filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, content, 0o644))
		return kernel.Source{Cache: t.TempDir(), File: name, BootImage: runtime.BootImage}.Provide(t.Context())
	}
	for name, content := range files {
		if _, _, err := provide(name, content); name != "boot/vmlinuz-1" {
			require.ErrorContains(t, err, "not a whole Linux kernel")
		}
	}
	for name, content := range map[string][]byte{"boot/vmlinux": elf, "boot/zstd": packed, "boot/gzip": bzImage(gzipped.Bytes()), "a/b/kernel.deb": deb(t, files)} {
		gotPath, gotInitramfs, err := provide(name, content)
		require.NoError(t, err, name)
		require.True(t, slices.Equal(elf, read(t, gotPath)) && slices.Equal(read(t, initramfs), read(t, gotInitramfs)), name)
	}
	for content, cause := range map[*[]byte]string{
		{}: "not a whole Linux kernel", new(elf[:len(elf)/2]): "not a whole Linux kernel", new(packed[:len(packed)/2]): "cut short",
		new(deb(t, files)[:9999]): "cut short", new(deb(t, nil)): "has no kernel",
	} {
		_, _, err := provide("bad", *content)
		require.True(t, errdefs.Is(err, errdefs.IsolationUnavailable), err)
		require.ErrorContains(t, err, cause)
	}
}
