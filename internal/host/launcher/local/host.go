package local

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// hostFullRetryAfter is how long a client is told to wait when the host is full.
const hostFullRetryAfter = 5 * time.Second

// MaxResources implements launcher.Launcher.
func (l *Launcher) MaxResources() sandbox.Resources {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // it fails only on a bad pointer
	memory := int64(info.Totalram) * int64(info.Unit)
	if limit := l.enclosingCgroup.MemoryLimit(); limit > 0 {
		memory = min(memory, limit)
	}

	return sandbox.Resources{
		CPUs:      float64(runtime.NumCPU()),
		Memory:    memory,
		Disk:      sandbox.MaxDisk,
		Processes: sandbox.MaxProcesses,
	}
}

// Enforcement implements launcher.Launcher.
func (l *Launcher) Enforcement() sandbox.Enforcement { return EnforcementUnder(l.parentCgroup) }

// EnforcementUnder says how each limit is enforced when the runners' cgroups are created under parent.
func EnforcementUnder(parent cgroup.Group) sandbox.Enforcement {
	cgroupOr := func(controller, fallback string) string {
		switch {
		case !parent.Has(controller):
			return fallback
		case parent.V2:
			return sandbox.CgroupV2
		default:
			return sandbox.CgroupV1
		}
	}
	return sandbox.Enforcement{
		CPU:       cgroupOr(cgroup.CPU, sandbox.Affinity),
		Memory:    cgroupOr(cgroup.Memory, sandbox.Polling),
		Processes: cgroupOr(cgroup.Pids, sandbox.Polling),
		Disk:      sandbox.FileSystem,
		Output:    sandbox.FileSystem,
	}
}

// Admit implements launcher.Launcher. It considers what is actually in use instead of the sum of the limits, because a
// typical sandbox uses about a fiftieth of its limit.
func (l *Launcher) Admit(context.Context, sandbox.Resources) error {
	memory, err := hostMemoryAvailable()
	if err != nil {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(l.options.Dir, &disk); err != nil {
		return fmt.Errorf("measure the free space of %s: %w", l.options.Dir, err)
	}
	if available := l.enclosingCgroup.MemoryAvailable(); available > 0 {
		memory = min(memory, available)
	}

	if err := l.checkReserve("memory", memory); err != nil {
		return err
	}
	return l.checkReserve("disk space", int64(disk.Bavail)*disk.Bsize)
}

func (l *Launcher) checkReserve(resource string, free int64) error {
	if free >= l.options.Reserve {
		return nil
	}
	return errdefs.New(errdefs.HostFull, "the host is full: it has %s of %s left, and keeps %s in reserve",
		sandbox.FormatBytes(free), resource, sandbox.FormatBytes(l.options.Reserve)).
		WithHint("delete sandboxes, or try again later").
		WithRetryAfter(hostFullRetryAfter)
}

func hostMemoryAvailable() (int64, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(meminfo), "MemAvailable:")
	var kilobytes int64
	if _, err := fmt.Sscan(value, &kilobytes); err != nil {
		return 0, fmt.Errorf("read MemAvailable from /proc/meminfo: %w", err)
	}
	return kilobytes << 10, nil
}

// CheckVolumes implements launcher.Launcher. Under gVisor the runner mounts volumes with FUSE on the host. A microVM
// mounts them inside the guest, and needs nothing from the host.
func (l *Launcher) CheckVolumes(isolation sandbox.Isolation) error {
	if isolation != sandbox.GVisor {
		return nil
	}
	if isRootless() {
		return errdefs.New(errdefs.IsolationUnavailable, "under gVisor, volumes need a server that runs as root, "+
			"because only root can give their files to the sandbox's users").
			WithHint("run the server as root, or use --isolation microvm")
	}
	if err := unix.Access("/dev/fuse", unix.R_OK|unix.W_OK); err != nil {
		return errdefs.New(errdefs.IsolationUnavailable, "under gVisor, volumes need the host's /dev/fuse: %v", err).
			WithHint("load it with `modprobe fuse`, or give a container --device /dev/fuse")
	}
	return nil
}

// isRootless reports whether runners need a user namespace in order to be root. They do if the caller is an ordinary
// user, or is root without the power to mount file systems and to become other users.
func isRootless() bool {
	if os.Geteuid() != 0 {
		return true
	}

	const needed = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_SYS_PTRACE | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var capabilities [2]unix.CapUserData
	if unix.Capget(&header, &capabilities[0]) != nil || capabilities[0].Effective&needed != needed {
		return true
	}

	// The third field of a mapping is its length. Root in a namespace that maps only one ID has no other user to become.
	uidMap, _ := os.ReadFile("/proc/self/uid_map")
	return slices.Equal(strings.Fields(string(uidMap))[2:], []string{"1"})
}
