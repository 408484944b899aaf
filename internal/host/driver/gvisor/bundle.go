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

// capabilities are those of root in the guest. They mean nothing on the host.
var capabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID",
	"CAP_IPC_LOCK", "CAP_IPC_OWNER", "CAP_KILL", "CAP_MKNOD", "CAP_NET_ADMIN", "CAP_NET_BIND_SERVICE",
	"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_ADMIN", "CAP_SYS_CHROOT",
	"CAP_SYS_NICE", "CAP_SYS_PTRACE", "CAP_SYS_RESOURCE",
}

// writeBundle writes the OCI bundle from which runsc starts a guest.
func (d *Driver) writeBundle(spec driver.Spec) error {
	host := func(name string) string { return filepath.Join(spec.Dir, name) }
	for _, name := range []string{"rootfs", "layer", "spool"} {
		if err := os.Mkdir(host(name), 0o755); err != nil {
			return err
		}
	}
	config := specs.Spec{
		Version: "1.2.0",
		Root:    &specs.Root{Path: host("rootfs"), Readonly: true},
		Process: &specs.Process{
			Args: []string{guestapi.Program},
			Cwd:  "/",
			Capabilities: &specs.LinuxCapabilities{
				Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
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
			{Destination: guestapi.TemplateDir, Type: "erofs", Source: spec.Image, Options: []string{"ro"}},
		},
		// With none named, the kernel gets a network namespace of its own, which has no interface.
		Linux: &specs.Linux{},
	}
	if d.Rootless {
		self := []specs.LinuxIDMapping{{Size: 1}}
		config.Linux = &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.UserNamespace}}, UIDMappings: self, GIDMappings: self}
	}
	if spec.Volumes != "" {
		config.Mounts = append(config.Mounts, specs.Mount{Destination: guestapi.VolumeDir, Type: "bind", Source: spec.Volumes, Options: []string{"bind", "rw"}})
	}
	addDisk(&config, host("layer"), guestapi.LayerDir, spec.Shape.Disk)
	addDisk(&config, host("spool"), guestapi.SpoolDir, guestapi.SpoolSize)
	if d.GPU != "" {
		if err := addGPU(&config, "/", d.GPU, host("gpu")); err != nil {
			return err
		}
	}
	content, err := json.Marshal(config)
	if err != nil {
		return err
	}
	return os.WriteFile(host("config.json"), content, 0o600)
}

// addDisk mounts a tmpfs whose pages live in one sparse file under source. The
// guest's names never reach the host, and the content is part of a checkpoint.
func addDisk(config *specs.Spec, source, destination string, size int64) {
	limit := fmt.Sprintf("size=%d", size)
	config.Mounts = append(config.Mounts, specs.Mount{
		Destination: destination, Type: "bind", Source: source, Options: []string{"bind", "rw", limit},
	})
	prefix := "dev.gvisor.spec.mount." + filepath.Base(source)
	config.Annotations[prefix+".source"] = source
	config.Annotations[prefix+".type"] = "tmpfs"
	config.Annotations[prefix+".share"] = "container"
	config.Annotations[prefix+".options"] = "rw," + limit
}
