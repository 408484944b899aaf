package gvisor

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
)

// A directory plays the host here, so the test shows what gVisor is asked for. It does not show that a GPU works.
func TestAGuestGetsOneGPUAndItsDriver(t *testing.T) {
	root := t.TempDir()
	add := func() (*specs.Spec, string, error) {
		config := &specs.Spec{Linux: &specs.Linux{}}
		dir := filepath.Join(t.TempDir(), "gpu")
		return config, dir, addGPU(config, root, "1", dir)
	}
	install := func(names ...string) {
		for _, name := range names {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o644))
		}
	}

	_, _, err := add()
	require.ErrorContains(t, err, "/dev/nvidiactl")
	install("dev/nvidiactl", "dev/nvidia-uvm", "dev/nvidia0", "dev/nvidia1")
	_, _, err = add()
	require.ErrorContains(t, err, "no libcuda.so.1")
	install("usr/lib64/libcuda.so.570.1", "usr/lib64/libc.so.6", "usr/bin/nvidia-smi")
	require.NoError(t, os.Symlink("libcuda.so.570.1", filepath.Join(root, "usr/lib64/libcuda.so.1")))

	config, dir, err := add()
	require.NoError(t, err)
	var devices []string
	for _, device := range config.Linux.Devices {
		devices = append(devices, device.Path)
	}
	require.Equal(t, []string{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia1"}, devices)

	found := map[string]string{}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		found[entry.Name()] = string(content)
	}
	require.Equal(t, map[string]string{
		"libcuda.so.1":     "usr/lib64/libcuda.so.570.1",
		"libcuda.so.570.1": "usr/lib64/libcuda.so.570.1",
		"nvidia-smi":       "usr/bin/nvidia-smi",
	}, found)
}
