package gvisor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The NVIDIA driver's libraries must match the version of the host's kernel module, so a template cannot contain
// them. These patterns find the libraries on the host.
var (
	nvidiaDirs = []string{
		"usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/nvidia/current", "usr/lib64", "usr/lib", "usr/local/nvidia/lib64",
		"usr/bin", "usr/local/nvidia/bin",
	}
	nvidiaFiles = []string{
		"libcuda.so*", "libnvidia-ml.so*", "libnvidia-ptxjitcompiler.so*", "libnvidia-nvvm*.so*",
		"libnvidia-gpucomp.so*", "nvidia-smi",
	}
)

// optionalDevice is the only NVIDIA device that CUDA works without.
const optionalDevice = "nvidia-uvm-tools"

// addGPU gives a guest one GPU of the host whose file system is at hostRoot. It copies the driver's files into the new
// directory dir, which the guest sees at guestapi.GPUDir. gVisor turns on nvproxy when the config has NVIDIA devices.
//
// This code has not yet run on a real GPU.
func addGPU(config *specs.Spec, hostRoot, gpu, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	addBindMount(config, dir, guestapi.GPUDir, "ro")

	if strings.HasPrefix(gpu, sandbox.StandInGPUPrefix) {
		// A stand-in has no device. The guest only gets an empty file with the stand-in's name.
		return os.WriteFile(filepath.Join(dir, gpu), nil, 0o644)
	}
	if err := addGPUDevices(config, hostRoot, gpu); err != nil {
		return err
	}
	return copyNvidiaFiles(hostRoot, dir)
}

func addGPUDevices(config *specs.Spec, hostRoot, gpu string) error {
	for _, name := range []string{"nvidiactl", "nvidia-uvm", optionalDevice, "nvidia" + gpu} {
		var stat unix.Stat_t
		err := unix.Stat(filepath.Join(hostRoot, "dev", name), &stat)
		if errors.Is(err, fs.ErrNotExist) && name == optionalDevice {
			continue
		}
		if err != nil {
			return fmt.Errorf("find /dev/%s: %w; create the devices with `nvidia-modprobe -u -c %s`", name, err, gpu)
		}

		config.Linux.Devices = append(config.Linux.Devices, specs.LinuxDevice{
			Path:     "/dev/" + name,
			Type:     "c",
			Major:    int64(unix.Major(stat.Rdev)),
			Minor:    int64(unix.Minor(stat.Rdev)),
			FileMode: new(fs.FileMode(0o666)),
		})
	}
	return nil
}

// copyNvidiaFiles copies the driver's files into dir. Mounting them instead would give the gofer, which serves host
// files to the guest, access to the host's own directories.
//
// If several directories have a file of the same name, the first is used. A second name for a file becomes a symlink.
func copyNvidiaFiles(hostRoot, dir string) error {
	present := map[string]bool{}
	copiedAs := map[string]string{}
	for _, path := range findNvidiaFiles(hostRoot) {
		name := filepath.Base(path)
		source, err := filepath.EvalSymlinks(path)
		if err != nil || present[name] {
			continue
		}
		present[name] = true

		if firstName, ok := copiedAs[source]; ok {
			err = os.Symlink(firstName, filepath.Join(dir, name))
		} else {
			copiedAs[source] = name
			err = copyFile(source, filepath.Join(dir, name))
		}
		if err != nil {
			return err
		}
	}

	if !present["libcuda.so.1"] {
		return errors.New("the host has no libcuda.so.1; install the NVIDIA driver's libraries")
	}
	return nil
}

func findNvidiaFiles(hostRoot string) []string {
	var paths []string
	for _, dir := range nvidiaDirs {
		for _, pattern := range nvidiaFiles {
			matches, _ := filepath.Glob(filepath.Join(hostRoot, dir, pattern))
			paths = append(paths, matches...)
		}
	}
	return paths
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
