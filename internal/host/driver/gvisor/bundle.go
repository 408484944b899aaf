package gvisor

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// The directories that hold the guest's two disks, within the guest's directory. Their names are also the names of
// the mounts in a checkpoint.
const (
	layerDir     = "layer"
	outputLogDir = "spool"
)

// capabilities are what root has inside the guest. They grant nothing on the host.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID",
	"CAP_IPC_LOCK", "CAP_IPC_OWNER", "CAP_KILL", "CAP_MKNOD", "CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE",
	"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_CHROOT",
	"CAP_SYS_NICE", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE",
}

// writeBundle writes the OCI bundle from which runsc starts a guest.
func (d *Driver) writeBundle(spec driver.Spec) error {
	host := func(name string) string { return filepath.Join(spec.Dir, name) }
	for _, name := range []string{"rootfs", layerDir, outputLogDir, generationsDir} {
		if err := os.Mkdir(host(name), 0o755); err != nil {
			return err
		}
	}

	config := d.baseConfig(host("rootfs"), spec.Image)
	if spec.Volumes != "" {
		addBindMount(config, spec.Volumes, guestapi.VolumeDir, "rw")
	}
	addDisk(config, host(layerDir), guestapi.LayerDir, spec.Resources.Disk)
	addDisk(config, host(outputLogDir), guestapi.SpoolDir, guestapi.SpoolSize)
	if d.GPU != "" {
		if err := addGPU(config, "/", d.GPU, host("gpu")); err != nil {
			return err
		}
	}

	content, err := json.Marshal(config)
	if err != nil {
		return fmt.Errorf("encode the OCI config: %w", err)
	}
	return os.WriteFile(host("config.json"), content, 0o600)
}

// baseConfig returns the OCI config of a guest that runs the guest agent from the boot image, with the template's
// image mounted read-only.
func (d *Driver) baseConfig(rootfs, templateImage string) *specs.Spec {
	config := &specs.Spec{
		Version: "1.2.0",
		Root:    &specs.Root{Path: rootfs, Readonly: true},
		Process: &specs.Process{
			Args: []string{guestapi.Program},
			Cwd:  "/",
			Capabilities: &specs.LinuxCapabilities{
				Bounding:  capabilities,
				Effective: capabilities,
				Permitted: capabilities,
			},
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: 65536, Hard: 1 << 20},
				{Type: "RLIMIT_CORE"},
			},
		},
		Annotations: map[string]string{
			"dev.gvisor.spec.rootfs.source": d.BootImage,
			"dev.gvisor.spec.rootfs.type":   "erofs",
		},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/sys", Type: "sysfs", Source: "sysfs"},
			{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup"},
			{Destination: guestapi.TemplateDir, Type: "erofs", Source: templateImage, Options: []string{"ro"}},
		},
		// When the config names no network namespace, runsc gives the sentry a new namespace without interfaces.
		Linux: &specs.Linux{},
	}

	if d.Rootless {
		rootOnly := []specs.LinuxIDMapping{{Size: 1}}
		config.Linux.Namespaces = []specs.LinuxNamespace{{Type: specs.UserNamespace}}
		config.Linux.UIDMappings = rootOnly
		config.Linux.GIDMappings = rootOnly
	}
	return config
}

func addBindMount(config *specs.Spec, source, destination string, options ...string) {
	config.Mounts = append(config.Mounts, specs.Mount{
		Destination: destination,
		Type:        "bind",
		Source:      source,
		Options:     append([]string{"bind"}, options...),
	})
}

// addDisk mounts a tmpfs whose pages are stored in one sparse file in the directory source. The guest's file names
// therefore never reach the host, and the disk's content is part of a checkpoint.
func addDisk(config *specs.Spec, source, destination string, size int64) {
	sizeOption := fmt.Sprintf("size=%d", size)
	addBindMount(config, source, destination, "rw", sizeOption)

	prefix := "dev.gvisor.spec.mount." + filepath.Base(source)
	config.Annotations[prefix+".source"] = source
	config.Annotations[prefix+".type"] = "tmpfs"
	config.Annotations[prefix+".share"] = "container"
	config.Annotations[prefix+".options"] = "rw," + sizeOption
}
