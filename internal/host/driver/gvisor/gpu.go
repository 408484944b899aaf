package gvisor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The driver's files must be of the version of the host's kernel module, so no template can have them.
var (
	driverDirs  = []string{"usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/nvidia/current", "usr/lib64", "usr/lib", "usr/local/nvidia/lib64", "usr/bin", "usr/local/nvidia/bin"}
	driverFiles = []string{"libcuda.so*", "libnvidia-ml.so*", "libnvidia-ptxjitcompiler.so*", "libnvidia-nvvm*.so*", "libnvidia-gpucomp.so*", "nvidia-smi"}
)

// addGPU gives a guest one device of the host at root, and the driver's files. With those devices in its spec, gVisor turns on nvproxy.
// It has not yet run on a GPU.
func addGPU(config *specs.Spec, root, gpu, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	config.Mounts = append(config.Mounts, specs.Mount{Destination: guestapi.GPUDir, Type: "bind", Source: dir, Options: []string{"bind", "ro"}})
	if strings.HasPrefix(gpu, sandbox.StandIn) {
		return os.WriteFile(filepath.Join(dir, gpu), nil, 0o644)
	}
	for _, name := range []string{"nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia" + gpu} {
		var stat unix.Stat_t
		if err := unix.Stat(filepath.Join(root, "dev", name), &stat); errors.Is(err, fs.ErrNotExist) && name == "nvidia-uvm-tools" {
			continue
		} else if err != nil {
			return fmt.Errorf("/dev/%s: %w; `nvidia-modprobe -u -c %s` makes the devices", name, err, gpu)
		}
		config.Linux.Devices = append(config.Linux.Devices, specs.LinuxDevice{
			Path: "/dev/" + name, Type: "c", Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)), FileMode: new(fs.FileMode(0o666)),
		})
	}
	return copyDriver(root, dir)
}

// copyDriver copies, since the gofer must not hold a folder of the host's own.
func copyDriver(root, dir string) error {
	var names []string
	copied := map[string]string{}
	for _, from := range driverDirs {
		for _, pattern := range driverFiles {
			paths, _ := filepath.Glob(filepath.Join(root, from, pattern))
			for _, path := range paths {
				name := filepath.Base(path)
				source, err := filepath.EvalSymlinks(path)
				switch {
				case err != nil || slices.Contains(names, name):
					continue
				case copied[source] != "":
					err = os.Symlink(copied[source], filepath.Join(dir, name))
				default:
					copied[source] = name
					err = copyFile(source, filepath.Join(dir, name))
				}
				names = append(names, name)
				if err != nil {
					return err
				}
			}
		}
	}
	if !slices.Contains(names, "libcuda.so.1") {
		return errors.New("the host has no libcuda.so.1; install the NVIDIA driver's libraries")
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
