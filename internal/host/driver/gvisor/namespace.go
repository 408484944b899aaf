package gvisor

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// prepareThread gives the calling thread the mount namespace and the priority that runsc is to inherit. Call it from
// thread.Disposable.
func prepareThread(spec driver.Spec) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	// gVisor spins while it waits. At normal priority, that would delay each of the runner's packets by a time slice.
	if spec.IdlePriority {
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0); err != nil {
			return fmt.Errorf("lower the guest's priority: %w", err)
		}
	}
	return overrideMeminfo(spec)
}

// overrideMeminfo makes the guest report its own memory limit instead of the host's memory, since programs size their
// heaps by that figure. runsc reads the figure from /proc/meminfo.
func overrideMeminfo(spec driver.Spec) error {
	meminfo := filepath.Join(spec.Dir, "meminfo")
	if err := os.WriteFile(meminfo, fmt.Appendf(nil, "MemTotal: %d kB\n", spec.Resources.Memory>>10), 0o644); err != nil {
		return err
	}
	if err := unix.Mount(meminfo, "/proc/meminfo", "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount over /proc/meminfo: %w", err)
	}
	return nil
}
