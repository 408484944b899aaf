package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Largest implements launch.Launcher.
func (l *Launcher) Largest() sandbox.Resources {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only on a bad pointer
	memory := int64(info.Totalram) * int64(info.Unit)
	if limit := l.own.MemoryLimit(); limit > 0 {
		memory = min(memory, limit)
	}
	return sandbox.Resources{CPUs: float64(runtime.NumCPU()), Memory: memory, Disk: sandbox.MaxDisk, Processes: sandbox.MaxProcesses}
}

// Enforcement implements launch.Launcher.
func (l *Launcher) Enforcement() sandbox.Enforcement { return EnforcementUnder(l.parent) }

// EnforcementUnder says how runners are limited when their cgroups go under parent.
func EnforcementUnder(parent cgroup.Group) sandbox.Enforcement {
	choose := func(controller string, otherwise string) string {
		switch {
		case !parent.Has(controller):
			return otherwise
		case parent.V2:
			return sandbox.CgroupV2
		}
		return sandbox.CgroupV1
	}
	return sandbox.Enforcement{
		CPU:       choose(cgroup.CPU, sandbox.Affinity),
		Memory:    choose(cgroup.Memory, sandbox.Polling),
		Processes: choose(cgroup.Pids, sandbox.Polling),
		Disk:      sandbox.FileSystem,
		Output:    sandbox.FileSystem,
	}
}

// Admit implements launch.Launcher. It goes by what is in use and not by the
// sum of limits, since most sandboxes take a fiftieth of theirs.
func (l *Launcher) Admit(context.Context, sandbox.Resources) error {
	memory, err := availableMemory()
	var fs unix.Statfs_t
	if err := errors.Join(err, unix.Statfs(l.options.Dir, &fs)); err != nil {
		return err
	}
	if room := l.own.MemoryAvailable(); room > 0 {
		memory = min(memory, room)
	}
	for _, free := range []struct {
		what string
		size int64
	}{{"memory", memory}, {"disk space", int64(fs.Bavail) * fs.Bsize}} {
		if free.size < l.options.Reserve {
			return errdefs.New(errdefs.HostFull, "the host is full: it has %s of %s left, and keeps %s in reserve",
				sandbox.Bytes(free.size), free.what, sandbox.Bytes(l.options.Reserve)).
				WithHint("delete sandboxes, or try again later").WithRetryAfter(5 * time.Second)
		}
	}
	return nil
}

func availableMemory() (int64, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	var kilobytes int64
	_, rest, _ := strings.Cut(string(meminfo), "MemAvailable:")
	_, err = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10, err
}

// CheckVolumes implements launch.Launcher.
func (l *Launcher) CheckVolumes(isolation sandbox.Isolation) error {
	switch err := unix.Access("/dev/fuse", unix.R_OK|unix.W_OK); {
	case isolation != sandbox.GVisor:
	case rootless():
		return errdefs.New(errdefs.IsolationUnavailable, "under gVisor, volumes need a server that runs as root: this one cannot give their files to the sandbox's users").
			WithHint("run the server as root, or use --isolation microvm")
	case err != nil:
		return errdefs.New(errdefs.IsolationUnavailable, "under gVisor, volumes need the host's /dev/fuse: %v", err).
			WithHint("load it with `modprobe fuse`, or give a container --device /dev/fuse")
	}
	return nil
}
