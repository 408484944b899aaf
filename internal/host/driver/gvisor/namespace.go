package gvisor

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	"github.com/paddock-run/paddock/internal/sys/thread"
)

// prepareThread gives the calling thread the mount namespace and the priority that runsc is to inherit. Call it from
// thread.Disposable.
func (g *guest) prepareThread() error {
	spec := g.spec
	if err := protect(spec.Image, g.driver.BootImage, g.generations.dir); err != nil {
		return err
	}
	readOnly, err := os.OpenRoot(g.generations.dir)
	if err != nil {
		return err
	}
	g.generations.readOnly = readOnly

	// gVisor spins while it waits. At normal priority, that would delay each of the runner's packets by a time slice.
	if spec.IdlePriority {
		if err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0); err != nil {
			return fmt.Errorf("lower the guest's priority: %w", err)
		}
	}
	return overrideMeminfo(spec)
}

// protect moves the calling thread to a mount namespace of its own, in which some paths are read-only mounts.
//
// A sentry gets descriptors of files that other sandboxes use too. Without root, it runs as their owner and can open
// them again through /proc, so a read-only descriptor is not enough. A read-only mount refuses that too.
func protect(paths ...string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	for _, path := range paths {
		if err := unix.Mount(path, path, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount %s: %w", path, err)
		}
		if err := driver.RemountReadOnly(path); err != nil {
			return err
		}
	}
	return nil
}

// openProtected opens a file through a read-only mount. See protect.
func openProtected(path string) (file *os.File, err error) {
	err = thread.Disposable(func() error {
		if err := protect(path); err != nil {
			return err
		}
		file, err = os.Open(path)
		return err
	})
	return file, err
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
