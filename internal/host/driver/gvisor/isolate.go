package gvisor

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
)

// isolate moves the calling thread into the mount namespace that runsc starts from.
func isolate(spec driver.Spec) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	// gVisor spins while it waits, which would delay each of the runner's packets by a time slice.
	if spec.Yield {
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0); err != nil {
			return fmt.Errorf("lower the guest's priority: %w", err)
		}
	}
	return describeMemory(spec)
}

// describeMemory makes the guest report its own size and not the host's, which
// programs use to size their heaps. runsc takes the figure from /proc/meminfo.
func describeMemory(spec driver.Spec) error {
	meminfo := filepath.Join(spec.Dir, "meminfo")
	if err := os.WriteFile(meminfo, fmt.Appendf(nil, "MemTotal: %d kB\n", spec.Shape.Memory>>10), 0o644); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(meminfo, "/proc/meminfo", "", unix.MS_BIND, ""))
}
